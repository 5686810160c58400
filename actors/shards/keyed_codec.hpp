// How keyed mail and states become bytes. Only a key's actor decodes them, so ranks can pass them on unread.
#pragma once

#include "actors/shards/shards_protocol.hpp"

namespace comm::detail {

/// A body is values, whose handles are places in its message's list. It needs no connection's numbering, so it can be
/// returned, relayed and stored. On the loop.
class body_codec final : codec_context {
public:
  explicit body_codec(keyed_home& home) : home_{home} {}
  body_codec(const body_codec&) = delete;
  body_codec& operator=(const body_codec&) = delete;
  ~body_codec() = default;

  /// Sets the types, the body and the handles, unless it fails.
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

  const value_types_ptr& types_of(const compat::content& values);

  keyed_home& home_;
  encoder out_{*this, encoder::no_attachments};
  std::vector<value_types_ptr> sent_;
  std::size_t last_sent_ = 0;
  /// Those of the body that is being read.
  std::span<const caf::strong_actor_ptr> handles_;
  std::shared_ptr<const client_link> link_;
};

/// The names of its types and its body, as a receipt keeps them; and the way back.
bytes stored_form_of(const keyed_message& answer);
keyed_message answer_from(bytes_view stored);

/// The encoding of `State{}`. Throws `comm::error` for a type that cannot be a state. On the loop, before the next two.
bytes first_state_of(const keyed_kind& kind, keyed_home& home);
/// These two throw `comm::error`. Any thread that may use the state.
bytes encode_state(const state_cell& cell);
void decode_state(state_cell& cell, bytes_view data);

}  // namespace comm::detail
