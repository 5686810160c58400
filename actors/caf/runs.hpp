// Runs: plain messages of one list of types from one sender, which travel and wait as one mailbox element. Only on CAF
// 0.17 does an element ever hold more than one. See "Runs" in docs/architecture.md.
#pragma once

#include "actors/caf/compat.hpp"

namespace comm::detail::compat {

/// The most messages in a run that goes to a peer.
inline constexpr std::size_t longest_run = 256;

[[nodiscard]] std::size_t count_of(const caf::mailbox_element& mail) noexcept;
/// Gives the first message as an element of its own. `mail` keeps the rest, or is null then.
caf::mailbox_element_ptr take_first(caf::mailbox_element_ptr& mail);

// These two are for the loop that is `system`'s scheduler, or that runs libcomm's actors within it.
[[nodiscard]] bool takes_runs(const caf::abstract_actor& actor, const caf::actor_system& system) noexcept;
/// As `deliver`, for mail that is not urgent. An actor that `takes_runs` mostly gets it without an atomic operation.
void deliver_on_loop(caf::abstract_actor& actor, caf::mailbox_element_ptr mail, const caf::actor_system& system);

/// Collects what a loop's running actor sends in bursts.
class burst_table;

struct burst_table_deleter {
  void operator()(burst_table* table) const noexcept;
};
using burst_table_ptr = std::unique_ptr<burst_table, burst_table_deleter>;
burst_table_ptr make_burst_table();

/// Lets `actor` send in bursts during one turn, and sends what it has collected at the end.
class burst_scope {
public:
  burst_scope(burst_table* table, caf::scheduled_actor& actor);
  burst_scope(const burst_scope&) = delete;
  burst_scope& operator=(const burst_scope&) = delete;
  ~burst_scope();

private:
  [[maybe_unused]] burst_table* table_ = nullptr;
  [[maybe_unused]] burst_table* outer_table_ = nullptr;
  [[maybe_unused]] caf::local_actor* outer_sender_ = nullptr;
};

/// Any thread. These two send what the running actor has collected, so that nothing else of its overtakes that.
void flush_burst_to(const caf::abstract_actor& receiver);
void flush_bursts();

/// Any thread. A handle, which for the running actor costs no atomic operation. Those stall behind a store to a ring.
caf::strong_actor_ptr take_handle(caf::abstract_actor& actor) noexcept;
void give_back_handle(caf::strong_actor_ptr handle) noexcept;

}  // namespace comm::detail::compat
