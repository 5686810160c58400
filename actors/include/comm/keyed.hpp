// Actors addressed by key, whose state outlives their rank. See docs/keyed.md.
#pragma once

#include <comm/actors.hpp>
#include <comm/detail/keyed_kind.hpp>

namespace comm {

/// A keyed actor's state. Copies share it. Use it only in that actor's function, handlers and tasks.
template <class State = no_state>
class stored {
public:
  /// For libcomm alone.
  explicit stored(std::shared_ptr<detail::state_cell> cell) noexcept
      : cell_{std::static_pointer_cast<detail::state_cell_for<State>>(std::move(cell))} {}

  /// The state, to read and to change.
  State& operator*() const noexcept { return cell_->value; }
  /// The same, for its members.
  State* operator->() const noexcept { return &cell_->value; }
  /// The actor's key.
  [[nodiscard]] const std::string& key() const noexcept { return cell_->key; }

  /// Saves the state as it is now, without waiting. The actor's answers from now on leave only when the save is
  /// acknowledged. Throws `errc::unknown_type` if the state holds a handle that is not a key's.
  void save() const { cell_->save(); }
  /// Resets the state to `State{}`, and removes it from the store. It is acknowledged as a save is.
  void erase() const { cell_->erase(); }
  /// Ends when the saves so far are acknowledged. Await it before telling anyone but a requester of a change.
  [[nodiscard]] pending<void> saved() const { return cell_->saved(); }

private:
  std::shared_ptr<detail::state_cell_for<State>> cell_;
};

/// The way into another job's keyed actors, through any of its ranks that listen. It connects on its first mail, and
/// again when that rank is lost. Copies share the connection. Any thread.
class keyed_client {
public:
  /// Mail fails with the last attempt's error when no address has answered for `patience`. Throws
  /// `errc::invalid_argument` for an empty list.
  keyed_client(const team& members, std::vector<std::string> addresses, std::string key,
               any_duration patience = std::chrono::seconds{10})
      : members_{members},
        link_{detail::open_link(members, std::move(addresses), std::move(key), detail::bounded(patience))} {}

private:
  template <class>
  friend class keyed_actors;

  team members_;
  std::shared_ptr<const detail::client_link> link_;
};

/// All actors of one kind. Its handles stay valid whatever happens to actors and ranks. Any thread.
template <class Handle = caf::actor>
class keyed_actors {
public:
  /// For a kind that `comm::keyed` declares elsewhere in the program.
  keyed_actors(const team& members, std::string name) : target_{detail::target_for(members, {}, std::move(name))} {}
  /// The same for an outside client.
  keyed_actors(const keyed_client& job, std::string name)
      : target_{detail::target_for(job.members_, job.link_, std::move(name))} {}

  /// A request that a death interrupts fails with `errc::outcome_unknown`. Throws `errc::invalid_argument` for a key
  /// of over 4,096 bytes.
  Handle operator[](std::string_view key) const {
    return caf::actor_cast<Handle>(target_.handle_for(key, detail::delivery_promise::at_most_once));
  }
  /// A request that a death interrupts is repeated. What its handler saves takes effect once.
  [[nodiscard]] Handle once(std::string_view key = {}) const {
    return caf::actor_cast<Handle>(target_.handle_for(key, detail::delivery_promise::once));
  }
  /// A number stands for its decimal text.
  template <std::integral Number>
  Handle operator[](Number key) const {
    return (*this)[std::to_string(key)];
  }
  /// A number stands for its decimal text.
  template <std::integral Number>
  [[nodiscard]] Handle once(Number key) const {
    return once(std::to_string(key));
  }

  /// Ends when this rank can run the kind's actors, or fails with the error that their mail would get. Mail need not
  /// wait for it.
  [[nodiscard]] pending<void> ready() const { return target_.ready(); }

private:
  detail::keyed_target target_;
};

namespace detail {

template <class State, class Function, class... Args>
auto declare(const team& members, keyed_kind kind, Function function, Args... args) {
  static_assert(std::is_default_constructible_v<State>, "comm: a key's first state is State{}");
  const auto spawn = [=](caf::actor_system& system, std::shared_ptr<state_cell> cell) {
    return system.spawn(function, stored<State>{std::move(cell)}, args...);
  };
  if constexpr (!std::is_same_v<State, no_state> && codec::check_member<State>) kind.layout = layout_of<State>();
  kind.make_state = [] { return std::make_shared<state_cell_for<State>>(); };
  kind.spawn = [spawn](caf::actor_system& system, std::shared_ptr<state_cell> cell) {
    return caf::actor_cast<caf::strong_actor_ptr>(spawn(system, std::move(cell)));
  };
  using handle = std::invoke_result_t<decltype(spawn), caf::actor_system&, std::shared_ptr<state_cell>>;
  keyed_actors<handle> all{members, kind.options.name};
  declare_kind(members, std::move(kind));
  return all;
}

}  // namespace detail

/// Declares a kind of actor, and gives its `keyed_actors`. A key's first mail spawns `function(self, stored<State>,
/// args...)` on the rank that owns the key. Every rank must call it once, also one that joins later; it waits for
/// none. Throws `errc::invalid_argument` for a bad name, and `errc::already_exists` for a second call with a name.
template <class State = no_state, class Function, class... Args>
auto keyed(const team& members, keyed_options options, Function function, Args... args) {
  return detail::declare<State>(members, {.options = std::move(options)}, std::move(function), std::move(args)...);
}

/// As `keyed`, for a kind with only the empty key, whose handle it gives. The actor starts without mail, is never put
/// away, and starts again after a failure or a move.
template <class State = no_state, class Function, class... Args>
auto singleton(const team& members, keyed_options options, Function function, Args... args) {
  return detail::declare<State>(members, {.options = std::move(options), .is_singleton = true}, std::move(function),
                                std::move(args)...)[""];
}

/// Nothing for a handle that is not a key's. Two handles for one key do not compare equal, but their keys do.
template <class Handle>
std::optional<std::string> key_of(const Handle& actor) {
  return detail::key_behind(caf::actor_cast<caf::strong_actor_ptr>(actor));
}

}  // namespace comm
