#pragma once

#include <comm/detail/stage_body.hpp>

namespace comm::detail {

/// For a stage's state and a plan's value, which outlive every actor and so can name none. Any thread.
class state_codec final : public codec_context {
public:
  explicit state_codec(type_table* known = nullptr) : types_{known} {}

  actor_name name_of(const caf::weak_actor_ptr& handle) override {
    if (handle) throw error{errc::unknown_type, "a stage's state or value cannot hold an actor's handle"};
    return {};
  }
  caf::strong_actor_ptr handle_of(actor_name /*name*/) override { return nullptr; }
  type_table& types() override {
    if (types_ == nullptr) throw error{errc::unknown_type, "no types are known here"};
    return *types_;
  }

private:
  type_table* types_;
};

}  // namespace comm::detail
