#include "libcomm/protocol/bulk_receiver.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

// Within a host only a few transfers run at once, which keeps both cores fed and lets each be timed.
constexpr std::size_t window_bytes = std::size_t{1} << 20;
constexpr std::size_t window_transfers = 16;
/// Larger ones stay outside the window, or they would close it for seconds.
constexpr std::size_t largest_in_window = std::size_t{64} << 20;
constexpr std::size_t smallest_split = std::size_t{16} << 10;

}  // namespace

buffer bulk_receiver::arrived(const bulk_ref& ref) {
  if (ref.how > bulk_ref::way::shared || (ref.how != bulk_ref::way::shared && ref.id == 0))
    malformed("an offer that cannot be fetched");
  if (ref.how != bulk_ref::way::shared) return {};
  if (ref.slot >= segments_.size() || !segments_[ref.slot]) malformed("a shared buffer that it never passed");
  return borrow_shared(segments_[ref.slot], ref.key[0], ref.size);
}

void bulk_receiver::on_segment(const control_head& head, descriptor fd) {
  if (head.small >= segments_.size()) malformed("a shared buffer for a slot that does not exist");
  segments_[head.small] = fd ? open_segment(std::move(fd)) : nullptr;
}

void bulk_receiver::dismiss(std::uint64_t id, errc code) {
  if (id != 0) port_.send({.kind = frame_kind::taken, .code = code, .id = id});
}

void bulk_receiver::fetch(const bulk_ref& ref, request_state& request) {
  request.waits_in = wait_stage::fetching;
  request.key = ref.id;
  enqueue({.ref = ref, .into = request.memory.first(ref.size), .request = &request});
}

void bulk_receiver::fetch(const bulk_ref& ref, std::span<std::byte> into, peer_port::transfer_done done) {
  enqueue({.ref = ref, .into = into, .done = std::move(done)});
}

void bulk_receiver::enqueue(fetching entry) {
  COMM_ASSERT(!entry.into.empty());
  entry.missing = entry.into.size();
  const std::uint64_t id = entry.ref.id;
  if (fetches_.contains(id)) {
    if (entry.request != nullptr) finish(*entry.request, {errc::protocol_error, "the message was offered twice"});
    malformed("one offer twice");
  }
  fetching& added = fetches_.emplace_hint(fetches_.end(), id, std::move(entry))->second;
  if (!failed_ && waiting_.empty() && window_open()) return start(added);
  waiting_.emplace_hint(waiting_.end(), added.place = ++last_place_, id);
}

bool bulk_receiver::can_read(const fetching& entry) const noexcept {
  return entry.ref.how == bulk_ref::way::memory && port_.route().has_memory;
}

bool bulk_receiver::window_open() const noexcept {
  const auto& route = port_.route();
  if (!route.has_memory || !route.copies_by_cpu) return true;
  return active_ < 2 || (active_ < window_transfers && active_bytes_ < window_bytes);
}

void bulk_receiver::start_waiting() {
  while (!failed_ && !waiting_.empty() && window_open()) {
    fetching& next = fetches_.at(waiting_.extract(waiting_.begin()).mapped());
    next.place = 0;
    start(next);
  }
}

void bulk_receiver::start(fetching& entry) {
  const std::size_t size = entry.into.size();
  if (!can_read(entry)) return ask(entry, 0, size);
  if (!port_.route().copies_by_cpu) return read(entry, 0, size);
  entry.method = port_.config().bulk;
  if (entry.method == bulk_method::automatic)
    entry.method = size < smallest_split ? bulk_method::read : chooser_.pick(size);
  entry.started = port_.now();
  if (size <= largest_in_window) {
    ++active_;
    active_bytes_ += size;
  }
  if (entry.method == bulk_method::copy) {
    ask(entry, 0, size);
    return watch_sender(entry);
  }
  std::size_t own = size;
  if (entry.method == bulk_method::split && size >= smallest_split) {
    entry.lent_from = size / 2 / 64 * 64;
    entry.lent = port_.expose(entry.into.subspan(entry.lent_from), access::writable);
  }
  if (entry.lent) {
    own = entry.lent_from;
    port_.send({.kind = frame_kind::help, .id = entry.ref.id, .offset = own, .size = size - own},
               bytes_of(*entry.lent));
    watch_sender(entry);
  }
  read(entry, 0, own);
}

void bulk_receiver::read(fetching& entry, std::size_t from, std::size_t to) {
  if (!can_read(entry)) return ask(entry, from, to);
  ++entry.reading;
  entry.last_read = port_.get(entry.ref.key, from, entry.into.subspan(from, to - from),
                              [this, id = entry.ref.id, from, to](const status& outcome) {
                                const auto at = fetches_.find(id);
                                auto& same = at->second;
                                --same.reading;
                                if (outcome.ok()) {
                                  same.missing -= to - from;
                                } else if (same.failure.ok()) {
                                  // Frames bring the data, or tell that the peer has given up; or the link tells that
                                  // it is dead.
                                  if (outcome.code() == errc::withdrawn) same.ref.how = bulk_ref::way::frames;
                                  ask(same, from, to);
                                }
                                settle(at);
                              });
}

void bulk_receiver::ask(fetching& entry, std::size_t from, std::size_t to) {
  // A second part waits for the first, so that chunks always come in order.
  if (entry.stream_from != entry.stream_to) {
    entry.stream_next = {from, to};
    return;
  }
  entry.stream_from = from;
  entry.stream_to = to;
  port_.send({.kind = frame_kind::want, .id = entry.ref.id, .offset = from, .size = to - from});
}

void bulk_receiver::on_chunk(const chunk_head& head, bytes_view data) {
  const auto at = fetches_.find(head.id);
  if (at == fetches_.end()) return;  // we gave up, or read it ourselves
  auto& entry = at->second;
  if (entry.stream_from == entry.stream_to || head.offset != entry.stream_from) return;
  if (data.size() > entry.stream_to - entry.stream_from) malformed("more data than was asked for");
  copy_bytes(entry.into.data() + head.offset, data.data(), data.size());
  entry.stream_from += data.size();
  entry.missing -= data.size();
  sender_worked_ = true;
  if (entry.stream_from != entry.stream_to) return;
  if (const auto [from, to] = std::exchange(entry.stream_next, {}); from != to) ask(entry, from, to);
  settle(at);
}

void bulk_receiver::on_helped(fetching& entry, errc outcome) {
  port_.release(*std::exchange(entry.lent, std::nullopt));
  if (outcome == errc::ok)
    entry.missing -= entry.into.size() - entry.lent_from;
  else if (entry.failure.ok())
    read(entry, entry.lent_from, entry.into.size());
}

void bulk_receiver::on_frame(const control_head& head) {
  const auto at = fetches_.find(head.id);
  if (at == fetches_.end()) return;
  if (head.kind == frame_kind::revoked)
    return abort(at, {errc::withdrawn, port_.peer_name() + " gave up sending the message"});
  sender_worked_ = true;
  if (at->second.lent) on_helped(at->second, head.code);
  settle(at);
}

void bulk_receiver::abort(fetch_map::iterator at, const status& reason) {
  auto& entry = at->second;
  if (entry.failure.ok()) entry.failure = reason;
  waiting_.erase(std::exchange(entry.place, 0));
  entry.stream_to = entry.stream_from;
  // Only a split has an earlier get, and that ends without the sender.
  if (entry.reading != 0) port_.give_up(entry.last_read);
  if (entry.lent && (port_.reclaim(*entry.lent) || reason.code() == errc::peer_lost)) on_helped(entry, errc::withdrawn);
  if (entry.lent) watch_sender(entry);
  settle(at);
}

void bulk_receiver::settle(fetch_map::iterator at) {
  if (const auto& e = at->second; e.reading != 0 || e.lent || (e.missing != 0 && e.failure.ok())) return;
  const fetching entry = std::move(at->second);
  fetches_.erase(at);
  watched_.erase(entry.ref.id);
  dismiss(entry.ref.id);
  if (const std::size_t size = entry.into.size(); entry.method != bulk_method::automatic) {
    const time_point now = port_.now();
    if (entry.failure.ok()) chooser_.record(entry.method, size, now - std::max(entry.started, last_end_), now);
    last_end_ = now;
    if (size <= largest_in_window) {
      --active_;
      active_bytes_ -= size;
    }
  }
  start_waiting();
  if (entry.request != nullptr)
    finish(*entry.request, entry.failure);
  else
    entry.done(entry.failure);
}

void bulk_receiver::watch_sender(const fetching& entry) {
  watched_.insert(watched_.end(), entry.ref.id);
  if (std::exchange(watching_, true)) return;
  sender_worked_ = false;
  // Long enough for a sender that does work to write its half of the oldest transfer at 1 GB/s.
  port_.run_after(1ms + duration{fetches_.at(*watched_.begin()).into.size() / 2}, [this] { check_sender(); });
}

void bulk_receiver::check_sender() {
  watching_ = false;
  if (!sender_worked_) take_back_work();
  std::erase_if(watched_, [this](std::uint64_t id) {
    const fetching& entry = fetches_.at(id);
    return !entry.lent && (entry.stream_from == entry.stream_to || !can_take_back(entry));
  });
  if (!watched_.empty()) watch_sender(fetches_.at(*watched_.begin()));
}

bool bulk_receiver::can_take_back(const fetching& entry) const noexcept {
  return entry.method == bulk_method::copy && can_read(entry);
}

void bulk_receiver::take_back_work() {
  std::vector<std::uint64_t> ended;
  for (const std::uint64_t id : watched_) {
    fetching& entry = fetches_.at(id);
    if (entry.lent && port_.reclaim(*entry.lent)) {
      on_helped(entry, errc::withdrawn);
      ended.push_back(id);
    } else if (entry.stream_from != entry.stream_to && can_take_back(entry)) {
      read(entry, entry.stream_from, std::exchange(entry.stream_to, entry.stream_from));
    }
  }
  for (const auto id : ended)
    if (const auto at = fetches_.find(id); at != fetches_.end()) settle(at);
}

void bulk_receiver::interrupt(request_state& request, errc why) {
  if (why != errc::cancelled)
    abort(fetches_.find(request.key), interruption(request, why, "receiving from " + port_.peer_name()));
}

void bulk_receiver::fail(const status& reason) {
  failed_ = true;
  waiting_.clear();
  for (auto at = fetches_.begin(); at != fetches_.end();) abort(at++, reason);
  segments_ = {};
}

void bulk_receiver::abandon() {
  for (auto at = fetches_.begin(); at != fetches_.end();) abort(at++, {errc::peer_lost, "it does not answer"});
}

}  // namespace comm::detail
