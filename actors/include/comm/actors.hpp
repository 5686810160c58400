// CAF actors on ranks: all that an actor program needs. See docs/actors.md.
#pragma once

#include <caf/all.hpp>
#include <iostream>

#include <comm/batch.hpp>
#include <comm/combinators.hpp>
#include <comm/compat.hpp>
#include <comm/control.hpp>
#include <comm/detail/delivery.hpp>
#include <comm/detail/type_table.hpp>
#include <comm/job.hpp>
#include <comm/log.hpp>
#include <comm/members.hpp>
#include <comm/names.hpp>

namespace comm {

/// The types of CAF type id blocks, for `job_options::types`. No actor system may be running if a block is new.
template <class... Blocks>
type_list types() {
  detail::compat::announce_types<Blocks...>();
  return []([[maybe_unused]] detail::type_table& table) { (table.add_block<Blocks>(), ...); };
}

/// For an application that makes its own `caf::actor_system`: call it first, and before parsing `config`. It tells CAF
/// of CAF's own message types, of libcomm's and of those in `Blocks`. No other actor system may be running.
template <class... Blocks>
void register_types([[maybe_unused]] caf::actor_system_config& config) {
  detail::compat::announce_types<Blocks...>();
  (detail::compat::register_block<Blocks>(config), ...);
}

/// For `comm::run`.
struct run_options {
  /// The default is `settings::from_environment()`.
  std::optional<settings> config{};
  /// The application's CAF configuration, borrowed until `run` returns; libcomm replaces its scheduler.
  caf::actor_system_config* caf = nullptr;
};

namespace detail {

struct rank_program {
  std::function<void(caf::actor_system_config&)> configure;
  type_list types;
  std::function<caf::actor(caf::actor_system&, team)> spawn_root;
};

template <class... Blocks, class Root, class... Args>
rank_program make_program(Root root, Args... args) {
  return {register_types<Blocks...>, types<Blocks...>(), [=](caf::actor_system& system, team members) {
            return caf::actor_cast<caf::actor>(system.spawn(root, members, args...));
          }};
}

/// Comes before the program is made, as announcing its types may be what runs out of memory.
void prepare_to_run();
/// `arguments`, with the program's name first, are for `options.caf`.
int run_rank(const run_options& options, const rank_program& program, std::span<char*> arguments = {});
void ask_for_room(caf::abstract_actor* asker, const caf::actor& receiver);
compat::context* pool_context(const team& members);

}  // namespace detail

/// Runs this process as a rank: spawns `root(self, team, args...)`, and serves until the roots of all ranks have
/// ended or died. `Blocks` are the type id blocks of the types that are sent between ranks. Gives the exit code for
/// `main`: 0, or 1 after a line on standard error that says why. A root that ends with an error fails its rank at
/// once. The calling thread becomes the loop, and `args` are copied.
/// `comm::job` says when the process ends instead.
template <class... Blocks, class Root, class... Args>
int run(const run_options& options, Root root, Args... args) {
  detail::prepare_to_run();
  return detail::run_rank(options, detail::make_program<Blocks...>(std::move(root), std::move(args)...));
}

/// The same. If `options.caf` is set, it first parses the command line into that, as `CAF_MAIN` does. It then gives 0
/// after `--help`, and 1 for a bad argument; under `comm-run` either is printed once.
template <class... Blocks, class Root, class... Args>
int run(int argc, char** argv, const run_options& options, Root root, Args... args) {
  detail::prepare_to_run();
  return detail::run_rank(options, detail::make_program<Blocks...>(std::move(root), std::move(args)...),
                          {argv, static_cast<std::size_t>(argc)});
}

/// The same, given only the configuration.
template <class... Blocks, std::derived_from<caf::actor_system_config> Config, class Root, class... Args>
int run(int argc, char** argv, Config& config, Root root, Args... args) {
  return run<Blocks...>(argc, argv, run_options{.caf = &config}, std::move(root), std::move(args)...);
}

/// Without a configuration, `argc` and `argv` stay the application's.
template <class... Blocks, class Root, class... Args>
requires(!std::derived_from<Root, caf::actor_system_config> &&
         !std::is_same_v<Root, run_options>) int run(int /*argc*/, char** /*argv*/, Root root, Args... args) {
  return run<Blocks...>(run_options{}, std::move(root), std::move(args)...);
}

/// Spawns a function-based actor that lives on the rank's pool of threads, as do the actors that it spawns.
/// Any thread.
template <class Function, class... Args>
auto spawn_on_pool(const team& members, Function function, Args&&... args) {
  return detail::compat::spawn_in(detail::pool_context(members), std::move(function), std::forward<Args>(args)...);
}

/// `self` gets a `comm::room` once none of this rank's mail waits for `receiver`, and that has credit for more. A
/// producer that keeps to its room is not held up by `send`. Any thread.
template <class Self, class Handle>
void ask_for_room(const Self& self, const Handle& receiver) {
  detail::ask_for_room(detail::actor_behind(self), caf::actor_cast<caf::actor>(receiver));
}

}  // namespace comm
