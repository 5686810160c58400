#include "transports/shm/shm.hpp"

#include <algorithm>

#include "libcomm/units.hpp"
#include "transports/shm/connector.hpp"
#include "transports/shm/probe.hpp"
#include "transports/shm/ring_budget.hpp"

namespace comm::detail {
namespace {

using namespace shm;
using namespace std::chrono_literals;

constexpr std::size_t frames_per_poll = 64;
constexpr std::size_t bytes_per_poll = std::size_t{256} << 10;
/// Polling follows the active peers: if there are more than this many, those that were silent for a whole sweep
/// are no longer polled, and must ring the doorbell.
constexpr std::size_t always_polled = 4;
constexpr std::size_t polls_per_sweep = 1 << 14;
/// A sleep counts as this many polls.
constexpr std::size_t polls_per_sleep = polls_per_sweep / 8;
/// A store reaches the other cores within microseconds. See [burst] in ring.hpp.
constexpr duration visibility_delay = 1ms;

class shm_driver final : public driver, link, descriptor_link, connector::owner {
public:
  explicit shm_driver(const driver_context& context)
      : context_{context},
        capacity_{std::bit_ceil(context.config.ring_size)},
        budget_{capacity_},
        connector_{context, *this, capacity_} {}

  [[nodiscard]] driver_traits describe() const override {
    return {.name = "shm",
            .max_frame = ring::max_frame(capacity_),
            .latency = 200ns,
            .bytes_per_second = 8e9,
            .never_holds = true,
            .details = "rings of up to " + format_size(capacity_)};
  }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& peer) const override {
    if (peer.host == context_.self.host) return {};
    return {errc::unreachable, "it is on another host or in another network namespace"};
  }
  [[nodiscard]] std::unique_ptr<death_probe> make_probe(const worker_address& peer) override {
    return reach(peer).ok() ? shm::make_probe(peer.id) : nullptr;
  }
  link* as_link() noexcept override { return this; }
  descriptor_link* as_descriptor_link() noexcept override { return this; }

  std::size_t poll() override {
    if (armed_) wake_up();
    if (connector_.must_retry()) connector_.retry();
    if (++polls_ >= polls_per_sweep) sweep();
    std::size_t done = 0;
    // By index, because delivering and finishing change the list.
    for (std::size_t i = 0; i < active_.size(); ++i) done += serve(*active_[i]);  // NOLINT(modernize-loop-convert)
    return done;
  }

  void on_ready(int fd, std::uint32_t /*events*/) override { connector_.on_ready(fd); }

  bool arm() override {
    armed_ = true;
    polls_ += polls_per_sleep;
    return std::all_of(active_.begin(), active_.end(), [this](connection* each) { return can_sleep(*each); });
  }

  bool fill_poll_hint(poll_hint& watcher) override {
    return !connector_.must_retry() && std::all_of(active_.begin(), active_.end(), [&](connection* each) {
      if (!each->failure.ok() || each->wanted != 0) return false;
      return !each->in || (watcher.watch(each->in.next_word()) && !each->in.has_frame());
    });
  }

private:
  // link

  void connect(int peer, const worker_address& address) override { connector_.connect(peer, address); }

  [[gnu::flatten]] send_result try_send(int peer, bytes_view head, bytes_view body) override {
    connection* to = with_room(peer, head.size() + body.size());
    if (to == nullptr) return send_result::full;
    to->out.write(head, body);
    if (std::exchange(to->in_burst, true)) {
      to->has_skipped_fence = true;
      to->out.expect_more();
      if (!to->out.reader_seems_asleep()) return send_result::sent;
    } else {
      to->out.begin_burst();
    }
    notify(*to);
    return send_result::sent;
  }

  send_result try_pass(int peer, bytes_view frame, int fd) override {
    connection* to = with_room(peer, frame.size());
    if (to == nullptr) return send_result::full;
    const int problem = send_message(to->socket.get(), bytes_of(to->descriptors_sent + 1), {fd});
    if (problem != 0) {
      if (problem == ETOOMANYREFS)
        connector_.note_congestion();
      else if (problem != EAGAIN && problem != EPIPE)
        to->failure = system_failure("pass a shared buffer", problem);
      to->wanted = frame.size();
      to->retry_at = context_.host.now() + 1ms;
      context_.host.poll_at(to->retry_at);
      return send_result::full;
    }
    connector_.end_congestion();
    ++to->descriptors_sent;
    to->out.write(frame, {}, slot::has_descriptor);
    notify(*to);
    return send_result::sent;
  }

  void close(int peer) override {
    if (connection* old = connector_.find(peer)) remove(*old);
  }

  // connector::owner

  void activate(connection& each) override {
    each.used = true;
    if (!each.active) start_polling(each);
  }

  [[gnu::noinline]] void start_polling(connection& each) {
    each.active = true;
    each.active_index = active_.size();
    active_.push_back(&each);
    if (each.in) each.in.stay_awake();
  }

  /// Moves the last connection into its place.
  void stop_polling(connection& each) {
    active_[each.active_index] = active_.back();
    active_.back()->active_index = each.active_index;
    active_.pop_back();
    each.active = false;
  }

  void finish(connection& each) override {
    connector_.read_sockets(each);
    if (each.in && each.failure.code() != errc::protocol_error)
      for (std::size_t left = each.in.slot_count(); left != 0 && receive(each, frames_per_poll) != 0; --left) continue;
    const int peer = each.peer;
    const status reason = each.failure;
    remove(each);
    context_.events.on_closed(peer, reason);
  }

  void remove(connection& each) {
    if (each.active) stop_polling(each);
    budget_.release(each.out);
    connector_.remove(each);
  }

  connection* with_room(int peer, std::size_t size) {
    connection* to = connector_.find(peer);
    if (to == nullptr || !to->failure.ok()) return nullptr;
    activate(*to);
    if (to->out.is_narrow()) [[unlikely]]
      budget_.widen_for(size, to->out, connector_.connections());
    if (to->out.has_room(size)) return to;
    to->wanted = size;
    return nullptr;
  }

  [[gnu::noinline]] static void ring_doorbell(const connection& to) {
    send_message(to.socket.get(), bytes_of(std::uint64_t{0}));
  }

  static void notify(connection& to) {
    if (to.out.reader_needs_waking()) ring_doorbell(to);
  }

  [[gnu::cold]] std::size_t reap(connection& each) {
    // Its last frames may be in a ring whose hello has not been read yet.
    const int peer = each.peer;
    if (!each.in) connector_.accept_all();
    if (connection* still = connector_.find(peer)) finish(*still);
    return 1;
  }

  std::size_t serve(connection& each) {
    if (!each.failure.ok()) return reap(each);
    if (each.in_burst) end_burst(each);
    const std::size_t drained = each.wanted != 0 ? release_writer(each) : 0;
    const bool was_flowing = std::exchange(each.flowing, each.in && each.in.has_frame());
    if (!each.flowing) return drained;
    // Checking the slot after a single frame can cost a cache miss, which would delay that frame.
    const std::size_t frames = receive(each, was_flowing ? frames_per_poll : 1);
    if (!was_flowing && each.out) each.out.expect_answer();
    return drained + frames;
  }

  static void end_burst(connection& to) {
    to.in_burst = false;
    to.out.end_burst();
    if (std::exchange(to.has_skipped_fence, false))
      notify(to);
    else
      to.out.warm_up();
  }

  [[gnu::noinline]] std::size_t release_writer(connection& to) {
    if (!to.out.has_room(to.wanted)) return 0;
    if (to.retry_at != time_point{} && context_.host.now() < to.retry_at) {
      context_.host.poll_at(to.retry_at);
      return 0;
    }
    to.wanted = 0;
    to.retry_at = {};
    context_.events.on_drained(to.peer);
    return 1;
  }

  std::size_t receive(connection& from, std::size_t most) {
    std::size_t frames = 0;
    from.used = true;
    try {
      for (std::size_t size = 0; frames < most && size < bytes_per_poll && from.in.has_frame(); ++frames) {
        const auto [frame, has_descriptor] = from.in.read();
        size += frame.size();
        if (has_descriptor)
          context_.events.on_descriptor(from.peer, frame, take_descriptor(from));
        else
          context_.events.on_frame(from.peer, frame);
        if (frame.size() > sizeof(shm::slot::frame) && from.in.publish()) ring_doorbell(from);
      }
      // A poll's small frames take too little time for the writer to gain from hearing of each.
      if (frames != 0 && from.in.publish()) ring_doorbell(from);
    } catch (const error& problem) {
      if (from.failure.ok()) from.failure = problem.status();
      from.in = {};
      return 0;
    }
    return frames;
  }

  [[gnu::cold]] descriptor take_descriptor(connection& from) {
    connector_.read_sockets(from);
    auto entry = from.descriptors_received.extract(++from.descriptors_taken);
    if (entry.empty() || !entry.mapped()) throw error{errc::protocol_error, "it named a descriptor that it never sent"};
    return std::move(entry.mapped());
  }

  static void publish_all(connection& from) {
    if (from.in && from.in.publish_all()) ring_doorbell(from);
  }

  bool can_sleep(connection& each) {
    if (each.in_burst) end_burst(each);
    publish_all(each);
    if (!each.failure.ok() || (each.in && !sleep_until_frame(each))) return false;
    return each.wanted == 0 || !each.out || each.retry_at != time_point{} || each.out.sleep_until_room(each.wanted);
  }

  bool sleep_until_frame(connection& from) {
    const bool was_marked = from.look_again_at != time_point{} && from.in.reader_seems_asleep();
    if (!was_marked) from.look_again_at = {};
    // The clock comes first, so that the look at the ring is the later one.
    const bool can_trust_flag = was_marked && context_.host.now() >= from.look_again_at;
    if (!from.in.sleep_until_frame()) return false;
    if (!from.in.slept_in_burst()) from.look_again_at = {};
    if (!from.in.slept_in_burst() || can_trust_flag) return true;
    if (!was_marked) from.look_again_at = context_.host.now() + visibility_delay;
    context_.host.poll_at(from.look_again_at);
    return true;
  }

  void wake_up() {
    armed_ = false;
    // A flag that was set during a burst stays, or the wait for it would start again with every sleep.
    for (connection* each : active_)
      if (each->in && each->look_again_at == time_point{}) each->in.stay_awake();
  }

  [[gnu::cold]] void sweep() {
    polls_ = 0;
    for (connection* each : active_) publish_all(*each);
    if (active_.size() <= always_polled) return;
    for (std::size_t i = active_.size(); i-- > 0;) {
      connection& each = *active_[i];
      if (!std::exchange(each.used, false) && each.wanted == 0 && can_sleep(each) && !each.in.slept_in_burst())
        stop_polling(each);
    }
  }

  driver_context context_;
  std::size_t capacity_;
  ring_budget budget_;
  std::vector<connection*> active_;
  std::size_t polls_ = 0;
  bool armed_ = false;
  connector connector_;
};

}  // namespace

std::unique_ptr<driver> make_shm_driver(const driver_context& context) {
  return std::make_unique<shm_driver>(context);
}

driver_entry shm_driver_entry() {
  return {.name = "shm",
          .order = 10,
          .is_link = true,
          .needs_shared_memory = true,
          .default_use = [](const driver_situation&) { return driver_use::yes; },
          .make = make_shm_driver};
}

}  // namespace comm::detail
