#pragma once

#include <mutex>

#include <comm/job.hpp>

#include "actors/caf/compat.hpp"

namespace comm::detail {

/// Weighs mail that its endpoint has not encoded yet. Any thread.
class mail_scale final : codec_context {
public:
  mail_scale(caf::actor_system& system, const type_list& user_types) : system_{&system}, user_types_{user_types} {}

  /// What the message takes on the wire; 0 if it cannot be sent.
  std::size_t size_of(const caf::mailbox_element& mail);
  /// Before the actor system ends.
  void close();

private:
  /// An array from this size up is counted without being copied.
  static constexpr std::size_t attach_from = 256;

  actor_name name_of(const caf::weak_actor_ptr& /*handle*/) override { return {}; }
  caf::strong_actor_ptr handle_of(actor_name /*name*/) override { return nullptr; }
  type_table& types() override { return *types_; }

  std::mutex mutex_;
  caf::actor_system* system_;
  const type_list& user_types_;
  std::optional<type_table> types_;
  signature last_types_;
  encoder out_{*this, attach_from};
};

}  // namespace comm::detail
