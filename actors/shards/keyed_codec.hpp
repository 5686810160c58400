// How keyed mail and states become bytes. Only a key's actor decodes them, so ranks can pass them on unread.
#pragma once

#include "actors/shards/shards_protocol.hpp"

namespace comm::detail {

/// A body is the list of its types and then its values. It needs no connection's numbering, so it can be returned,
/// relayed and stored. On the loop.
class body_codec final : codec_context {
public:
  explicit body_codec(keyed_home& home) : home_{home} {}
  body_codec(const body_codec&) = delete;
  body_codec& operator=(const body_codec&) = delete;
  ~body_codec() = default;

  /// Sets the body and the handles, unless it fails.
  [[nodiscard]] status pack(const caf::mailbox_element& values, keyed_message& into);
  void pack_error(const status& failure, keyed_message& into);
  /// Null after a `failure`. The handles of keys in it send through `link`.
  caf::mailbox_element_ptr unpack(keyed_message& message, status& failure,
                                  const std::shared_ptr<const client_link>& link = {});

private:
  static constexpr std::size_t most_signatures_kept = 1024;

  actor_name name_of(const caf::weak_actor_ptr& handle) override;
  caf::strong_actor_ptr handle_of(actor_name name) override;
  caf::strong_actor_ptr handle_at(std::string_view address) override;
  type_table& types() override { return home_.worker.directory->types(); }

  const std::pair<signature, bytes>& signature_for(const compat::content& values);
  const signature& signature_in(bytes_view names);

  keyed_home& home_;
  encoder out_{*this, encoder::no_attachments};
  std::vector<std::pair<signature, bytes>> sent_;
  std::size_t last_sent_ = 0;
  std::map<std::string, signature, std::less<>> received_;
  /// Those of the body that is being read.
  std::span<const caf::strong_actor_ptr> handles_;
  std::shared_ptr<const client_link> link_;
};

/// These two throw `comm::error`. Any thread that may use the state.
bytes encode_state(const state_cell& cell);
void decode_state(state_cell& cell, bytes_view data);

}  // namespace comm::detail
