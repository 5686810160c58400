#include "libcomm/telemetry/timeline.hpp"

#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_unwritten = std::size_t{1} << 20;

/// The odd multiplier spreads the connections over all 64 bits. Each connection's ids count up from there.
std::uint64_t arrow_id(std::uint64_t from, std::uint64_t to, message_kind kind, std::uint64_t number) noexcept {
  return (from << 32 | to << 1 | static_cast<std::uint64_t>(kind)) * 0x9e3779b97f4a7c15 + number;
}

}  // namespace

void timeline::open(const std::string& path, std::uint64_t job, std::uint64_t root) {
  root_ = root;
  file_.emplace(path, job, now());
  const std::string name = "rank " + std::to_string(rank_) + " (" + program_invocation_short_name + " on " +
                           host_name() + ", pid " + std::to_string(::getpid()) + ')';
  add('M', "process_name", now(), trace_event::metadata{name});
  add('M', "thread_name", now(), trace_event::metadata{"loop"});
}

void timeline::write(if_locked policy) noexcept try {
  if (file_ && !unwritten_.empty() && file_->append(unwritten_, policy)) unwritten_.clear();
} catch (const std::exception& problem) {
  file_.reset();
  unwritten_ = {};
  log_.warning(std::string{problem.what()} + "; this rank traces no more");
}

void timeline::flush() noexcept {
  write(if_locked::give_up);
  flush_is_due_ = !unwritten_.empty();
  if (flush_is_due_) on_unwritten();
}

void timeline::close() noexcept {
  write(if_locked::wait);
  file_.reset();
}

void timeline::add(char phase, std::string_view name, time_point when, const trace_event::details_type& details) {
  if (!file_) return;
  // Viewers treat process 0 as the kernel.
  encoder_.append({phase, name, rank_ + 1, when - file_->origin(), details}, unwritten_);
  if (unwritten_.size() >= most_unwritten) write(if_locked::wait);
  if (!std::exchange(flush_is_due_, true)) on_unwritten();
}

void timeline::mark_message(direction way, int peer, std::uint64_t number, const message_facts& message) {
  const time_point when = now();
  const bool outgoing = way == direction::out;
  std::string name = outgoing ? "send" : "receive";
  if (message.kind == message_kind::mail) name = outgoing ? "send mail" : "deliver mail";
  if (is_collective(message.context)) name += " for a collective";
  trace_event::message details{.peer = peer, .size = message.size};
  if (!is_collective(message.context)) (message.kind == message_kind::mail ? details.actor : details.tag) = message.tag;
  add('X', name, when, details);
  if (peer >= size_) return;
  const auto id = outgoing ? arrow_id(rank_, peer, message.kind, number) : arrow_id(peer, rank_, message.kind, number);
  add(outgoing ? 's' : 'f', "message", when, trace_event::flow{id});
}

std::optional<std::uint64_t> timeline::sent(int peer, const message_facts& message) {
  mark_message(direction::out, peer, ++counts_[{peer, message.kind}].sent, message);
  if (shares_one_clock_ || peer >= size_ || !file_) return std::nullopt;
  return (now() - file_->origin()).count();
}

void timeline::catch_up(std::uint64_t send_time) noexcept {
  // A later time is damaged, and could overflow.
  constexpr std::uint64_t latest = std::uint64_t{1} << 60;
  if (!file_ || send_time > latest) return;
  const time_point earliest = file_->origin() + duration{send_time} + trace_event::message::width;
  clock_advance_ += std::max(earliest - now(), duration{});
}

void timeline::received(int peer, std::uint64_t number, const message_facts& message) {
  mark_message(direction::in, peer, number, message);
}

void timeline::ran(std::uint64_t who, time_point since) {
  const std::string name = who == stats_head::in_callback ? "callback"
                           : who == root_                 ? "root"
                                                          : "actor #" + std::to_string(who);
  // Extend the slice by a message's width, so that it encloses a message recorded at the same instant.
  add('X', name, since, trace_event::slice{now() - since + trace_event::message::width});
}

void timeline::mark_wait(char phase, const wait_slot& wait) {
  if (is_collective(wait.context)) return;
  const bool is_task = wait.kind == wait_kind::task;
  trace_event::async details{.id = reinterpret_cast<std::uintptr_t>(&wait)};
  if (phase == 'b' && !is_task) details.peer = wait.peer;
  add(phase, is_task ? wait.title.printable() : "pending " + std::string{name_of(wait.kind)}, now(), details);
}

}  // namespace comm::detail
