#include "libcomm/telemetry/timeline.hpp"

#include <algorithm>
#include <charconv>

#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_unwritten = std::size_t{1} << 20;

std::string microseconds(duration time) {
  const auto nanoseconds = std::max<std::int64_t>(time.count(), 0);
  return std::to_string(nanoseconds / 1000) + '.' + std::to_string(1000 + nanoseconds % 1000).substr(1);
}

std::string hexadecimal(std::uint64_t number) {
  std::array<char, 16> digits{};
  return "\"0x" + std::string{digits.data(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr} + '"';
}

std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter >= ' ' && letter <= '~' ? letter : '?';
  }
  return result + '"';
}

/// The odd factor spreads the connections over all 64 bits, and each counts on from there.
std::uint64_t arrow_id(std::uint64_t from, std::uint64_t to, message_kind kind, std::uint64_t number) noexcept {
  return (from << 32 | to << 1 | static_cast<std::uint64_t>(kind)) * 0x9e3779b97f4a7c15 + number;
}

}  // namespace

void timeline::open(const std::string& path, std::uint64_t job, std::uint64_t root) {
  root_ = root;
  file_.emplace(path, job, now());
  const std::string name = "rank " + std::to_string(rank_) + " (" + program_invocation_short_name + " on " +
                           host_name() + ", pid " + std::to_string(::getpid()) + ')';
  add('M', "process_name", now(), R"(,"args":{"name":)" + json_string(name) + '}');
  add('M', "thread_name", now(), R"(,"args":{"name":"loop"})");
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

void timeline::add(char phase, std::string_view name, time_point when, std::string_view members) {
  if (!file_) return;
  // Viewers take process 0 for the kernel's.
  const std::string process = std::to_string(rank_ + 1);
  unwritten_.append(",\n{\"ph\":\"").append(1, phase).append(R"(","name":)").append(json_string(name));
  unwritten_.append(",\"pid\":").append(process).append(",\"tid\":").append(process);
  unwritten_.append(",\"ts\":").append(microseconds(when - file_->origin())).append(members).append("}");
  if (unwritten_.size() >= most_unwritten) write(if_locked::wait);
  if (!std::exchange(flush_is_due_, true)) on_unwritten();
}

void timeline::mark_message(direction way, int peer, std::uint64_t number, const message_facts& message) {
  const time_point when = now();
  const bool outgoing = way == direction::out;
  std::string name = outgoing ? "send" : "receive";
  if (message.kind == message_kind::mail) name = outgoing ? "send mail" : "deliver mail";
  if (is_collective(message.context)) name += " for a collective";
  std::string facts =
      R"(,"dur":0.001,"args":{"peer":)" + std::to_string(peer) + R"(,"bytes":)" + std::to_string(message.size);
  if (!is_collective(message.context))
    facts += (message.kind == message_kind::mail ? R"(,"actor":")" : R"(,"tag":")") + std::to_string(message.tag) + '"';
  add('X', name, when, facts + '}');
  if (peer >= size_) return;
  const auto id = outgoing ? arrow_id(rank_, peer, message.kind, number) : arrow_id(peer, rank_, message.kind, number);
  add(outgoing ? 's' : 'f', "message", when, R"(,"cat":"comm","bp":"e","id":)" + hexadecimal(id));
}

void timeline::sent(int peer, const message_facts& message) {
  mark_message(direction::out, peer, ++counts_[{peer, message.kind}].sent, message);
}

void timeline::received(int peer, std::uint64_t number, const message_facts& message) {
  mark_message(direction::in, peer, number, message);
}

void timeline::ran(std::uint64_t who, time_point since) {
  const std::string name = who == stats_head::in_callback ? "callback"
                           : who == root_                 ? "root"
                                                          : "actor #" + std::to_string(who);
  // Longer by the width of a message's mark, so that it encloses one that was made at the same instant.
  add('X', name, since, ",\"dur\":" + microseconds(now() - since + duration{1}));
}

void timeline::mark_wait(char phase, const wait_slot& wait) {
  if (is_collective(wait.context)) return;
  const bool is_task = wait.kind == wait_kind::task;
  std::string members = R"(,"cat":"comm","id2":{"local":)" + hexadecimal(reinterpret_cast<std::uintptr_t>(&wait)) + '}';
  if (phase == 'b' && !is_task) members += R"(,"args":{"peer":)" + std::to_string(wait.peer) + '}';
  add(phase, is_task ? wait.title.printable() : "pending " + std::string{name_of(wait.kind)}, now(), members);
}

}  // namespace comm::detail
