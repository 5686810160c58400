#include "tests/simulation/sim_fixture.hpp"

#include <cstdio>
#include <cstring>
#include <numeric>

#include "libcomm/protocol/frames.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;

/// Far longer than any delay or stall.
constexpr duration quiet_time = 300ms;
constexpr std::byte spoilt{0xee};

std::uint64_t hash_of(std::initializer_list<std::uint64_t> words) {
  std::uint64_t hash = 0;
  for (const std::uint64_t word : words) hash = rng{hash ^ word}.next();
  return hash;
}

}  // namespace

sim_fixture::sim_fixture(setup shape, rng random, bool traces)
    : shape_{std::move(shape)}, random_{random}, traces_{traces}, ranks_(shape_.size()) {}

void sim_fixture::open(const detail::simulated_job_options& options) {
  job_.emplace(options);
  job_->network().on_delivery = std::bind_front(&sim_fixture::on_frame, this);
  for (int rank = 0; rank < size(); ++rank) {
    if (shape_.hasty)
      job_->after(rank, random_.up_to(2 * shape_.span), [this, rank] { finish(rank); });
    else
      job_->after(rank, {}, [this, rank] { release(rank); });
  }
}

void sim_fixture::run() {
  const bool ended = job_->run();
  for (const auto& each : attempts_) expect(each.end || is_lost(each.rank), each.name, "never ended");
  for (int rank = 0; rank < size(); ++rank) {
    const std::string who = "rank " + std::to_string(rank);
    const auto outcome = job_->outcome(rank);
    note(rank, outcome ? "left the job" : "did not leave the job");
    expect(has_finished(rank) || is_lost(rank), who, "never finished its work");
    if (outcome && !has_discarded(rank))
      expect(outcome->ok() != ranks_[rank].failed, who, "left the job with: " + outcome->message());
  }
  expect(ended, "the job", "never ended");
}

void sim_fixture::close() {
  closed_ = true;
  job_.reset();
}

std::vector<int> sim_fixture::all_ranks() const {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

// Holding

void sim_fixture::finish(int rank) {
  if (is_lost(rank) || std::exchange(ranks_[rank].finished, true)) return;
  note(rank, "finishes");
  job_->finish(rank);
}

void sim_fixture::release(int rank) {
  if (--ranks_[rank].holds == 0) finish(rank);
}

void sim_fixture::after(int rank, duration delay, std::function<void()> action) {
  if (is_lost(rank)) return;
  hold(rank);
  job_->after(rank, delay, [this, rank, action = std::move(action)] {
    if (!is_lost(rank)) action();
    release(rank);
  });
}

void sim_fixture::when_quiet(int rank, const std::function<void()>& action) {
  after(rank, quiet_time, [=, this] { now() - last_activity_ >= quiet_time ? action() : when_quiet(rank, action); });
}

// Operations

attempt& sim_fixture::begin(int rank, std::string name) {
  hold(rank);
  note(rank, "starts " + name);
  return attempts_.emplace_back(attempt{rank, "rank " + std::to_string(rank) + "'s " + name});
}

std::optional<duration> sim_fixture::draw_interruption(attempt& record, unsigned odds) {
  if (!random_.one_in(odds)) return std::nullopt;
  const duration delay = random_.one_in(2) ? random_.scaled(shape_.span) : random_.up_to(shape_.span);
  if (random_.one_in(2)) {
    record.deadline = now() + delay;
    return delay;
  }
  after(record.rank, delay, [this, &record] { cancel(record); });
  return std::nullopt;
}

void sim_fixture::cancel(attempt& record) {
  note(record.rank, "cancels " + record.name);
  record.was_cancelled |= !record.end;
  record.handle.cancel();
}

std::function<void(completion&)> sim_fixture::callback_for(attempt& record, on_end ended) {
  return [this, &record, ended = std::move(ended)](completion& end) {
    if (is_lost(record.rank)) return;
    note(record.rank, "ends " + record.name + ": " + (end.outcome.ok() ? "done" : end.outcome.message()));
    expect(!record.end, record.name, "ended twice");
    expect(!record.deadline || now() < *record.deadline + quiet_time, record.name, "outlived its timeout");
    record.end = end.outcome.code();
    ended(record, end);
    release(record.rank);
  };
}

bool sim_fixture::is_interrupted(const attempt& record) const {
  return record.was_cancelled || (record.deadline && now() >= *record.deadline && !record.succeeded());
}

// Excuses

void sim_fixture::fail(int rank) {
  if (is_lost(rank) || has_finished(rank)) return;
  note(rank, "fails");
  ranks_[rank].failed = true;
  job_->fail(rank, {errc::aborted, "it was told to fail"});
}

bool sim_fixture::is_lost(int rank) const {
  return closed_ || ranks_[rank].failed || (job_ && job_->was_killed(rank));
}

bool sim_fixture::has_discarded(int rank) const {
  const auto outcome = job_->outcome(rank);
  return shape_.hasty && outcome && outcome->message().find("the actor that started") != std::string::npos;
}

bool sim_fixture::is_ending() const {
  for (int rank = 0; rank < size(); ++rank)
    if (!has_finished(rank) && !is_lost(rank)) return false;
  return true;
}

bool sim_fixture::explains(const status& failure, const std::vector<int>& ranks) const {
  const errc code = failure.code();
  if ((code == errc::closed || code == errc::peer_lost || code == errc::withdrawn) && is_ending()) return true;
  return code == errc::peer_lost && std::ranges::any_of(ranks, [&](int rank) {
           return is_lost(rank) && failure.message().find("rank " + std::to_string(rank) + " ") != std::string::npos;
         });
}

bool sim_fixture::explains(const attempt& record, const status& failure, const std::vector<int>& ranks) const {
  if (failure.code() == errc::cancelled) return record.was_cancelled;
  if (failure.code() == errc::timed_out) return record.deadline && now() >= *record.deadline;
  return explains(failure, ranks);
}

// The record

void sim_fixture::expect(bool promise, std::string_view who, std::string_view otherwise) {
  if (promise || closed_ || !violation_.empty()) return;
  violation_.append(who).append(" ").append(otherwise);
  if (traces_) std::printf("BROKEN: %s\n", violation_.c_str());
}

void sim_fixture::note(int rank, std::string_view event) {
  if (closed_ || !job_) return;
  last_activity_ = now();
  // A sum, because a closing worker fails its collectives in the order of their addresses.
  digest_ += hash_of({std::uint64_t(now().count()), std::uint64_t(rank), std::hash<std::string_view>{}(event)});
  if (traces_) std::printf("%11ld ns  rank %d %.*s\n", now().count(), rank, int(event.size()), event.data());
}

void sim_fixture::on_frame(int from, int to, bytes_view frame) {
  last_activity_ = now();
  const auto kind = static_cast<unsigned>(frame[0]);
  digest_ += hash_of({std::uint64_t(now().count()), std::uint64_t(from), std::uint64_t(to), kind, frame.size()});
  if (!traces_) return;
  const auto head = detail::byte_reader{frame}.get<detail::control_head>();
  const bool is_notice = head.kind == detail::frame_kind::notice;
  std::printf("%11ld ns  %d -> %d frame of kind %u, %zu bytes", now().count(), from, to, kind, frame.size());
  if (is_notice && head.small != 1) std::printf(", topic %u: %lx %lu", head.small, head.id, head.offset);
  std::puts("");
}

// Data

buffer content(std::uint64_t number, std::size_t size) {
  constexpr std::size_t starts = 65536;
  static const buffer all = [] {
    buffer made{starts + longest_content};
    rng random{1};
    for (auto& word : made.writable<std::uint64_t>()) word = random.next();
    return made;
  }();
  return all.slice(rng{number}.below(starts), size);
}

bool same(bytes_view a, bytes_view b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

void spoil(std::span<std::byte> memory) {
  std::fill_n(memory.data(), memory.size(), spoilt);
}

bool is_spoilt(bytes_view memory) {
  return memory.empty() || (memory[0] == spoilt && same(memory.first(memory.size() - 1), memory.subspan(1)));
}

}  // namespace comm::test
