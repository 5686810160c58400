// Finding and making actors in other processes. Any thread may make these calls if it may use the team.
#pragma once

#include <set>
#include <typeinfo>

#include <comm/peer.hpp>

namespace comm {

namespace detail {

/// The lines of a typed actor's interface; none for `caf::actor`.
using actor_interface = std::set<std::string>;
using actor_slot = std::shared_ptr<caf::strong_actor_ptr>;

enum class if_missing : std::uint8_t { fail, wait };

template <class Handle>
actor_interface interface_of() {
  if constexpr (std::is_same_v<Handle, caf::actor>) {
    return {};
  } else {
    return []<template <class...> class List, class... Lines>(List<Lines...>*) {
      return actor_interface{typeid(Lines).name()...};
    }(static_cast<typename Handle::signatures*>(nullptr));
  }
}

template <class Handle, class Start>
pending<Handle> pending_actor(Start start) {
  auto slot = std::make_shared<caf::strong_actor_ptr>();
  return with_value(start(slot), [slot] { return caf::actor_cast<Handle>(std::move(*slot)); });
}

pending<void> publish(const team& members, const std::string& name, caf::strong_actor_ptr actor,
                      const actor_interface& offered);
operation<done> find_actor(const peer& where, const std::string& name, if_missing policy, const actor_interface& wanted,
                           actor_slot found);
operation<done> spawn_actor(const peer& where, const std::string& type, caf::message arguments,
                            const actor_interface& wanted, actor_slot made);
caf::actor_system& system_of(const peer& where);

template <class Handle>
pending<Handle> find_as(const peer& where, const std::string& name, if_missing policy) {
  return pending_actor<Handle>(
      [&](const actor_slot& slot) { return find_actor(where, name, policy, interface_of<Handle>(), slot); });
}

}  // namespace detail

/// Gives the actor a name in the whole job, and keeps it alive. The name is free again when the actor ends, after
/// `unpublish`, or when this rank dies. Fails with `errc::already_exists` if it is taken, and with
/// `errc::invalid_argument` for a null handle, or a name that is empty or over 4,096 bytes.
template <class Handle>
pending<void> publish(const team& members, const std::string& name, const Handle& actor) {
  return detail::publish(members, name, caf::actor_cast<caf::strong_actor_ptr>(actor), detail::interface_of<Handle>());
}

/// Frees a name that this rank has published. Fails with `errc::not_found` for any other.
pending<void> unpublish(const team& members, const std::string& name);

/// The actor of that name in the peer's job. Fails with `errc::not_found` if there is none, and with `errc::mismatch`
/// unless the handle that was published converts to `Handle`.
template <class Handle = caf::actor>
pending<Handle> lookup(const peer& where, const std::string& name) {
  return detail::find_as<Handle>(where, name, detail::if_missing::fail);
}
/// The same in the caller's own job.
template <class Handle = caf::actor>
pending<Handle> lookup(const team& members, const std::string& name) {
  return lookup<Handle>(peer{members, members.rank()}, name);
}

/// As `lookup`, but waits until the name is published.
template <class Handle = caf::actor>
pending<Handle> wait_for_name(const peer& where, const std::string& name) {
  return detail::find_as<Handle>(where, name, detail::if_missing::wait);
}
/// The same in the caller's own job.
template <class Handle = caf::actor>
pending<Handle> wait_for_name(const team& members, const std::string& name) {
  return wait_for_name<Handle>(peer{members, members.rank()}, name);
}

/// Spawns an actor of a type that the peer's `caf::actor_system_config::add_actor_type` has named. It lives until it
/// ends itself. Fails with `errc::not_found` for an unknown type, `errc::invalid_argument` for arguments that the
/// type does not take or that exceed 512 KiB, and `errc::mismatch` if its handle does not convert to `Handle`.
template <class Handle = caf::actor, class... Args>
pending<Handle> spawn_on(const peer& where, const std::string& type, Args&&... args) {
  return detail::pending_actor<Handle>([&](const detail::actor_slot& slot) {
    return detail::spawn_actor(where, type, caf::make_message(std::forward<Args>(args)...),
                               detail::system_of(where).message_types<Handle>(), slot);
  });
}
/// The same on one of the team's ranks.
template <class Handle = caf::actor, class... Args>
pending<Handle> spawn_on(const team& members, int rank, const std::string& type, Args&&... args) {
  return spawn_on<Handle>(peer{members, rank}, type, std::forward<Args>(args)...);
}

}  // namespace comm
