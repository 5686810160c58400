#include <comm/io_source.hpp>

#include <fcntl.h>

#include "actors/transport/io_actor.hpp"
#include "libcomm/os/epoll_set.hpp"

namespace comm {

using namespace detail;

namespace {

struct source_plan {
  std::function<std::size_t()> poll;
  std::function<bool()> is_idle;
  int fd = -1;
  std::uint32_t events = 0;
  std::function<void(std::uint32_t)> on_ready;
};

/// Joining again changes the priority.
struct join_loop : msg::with_request {
  source_priority priority;
  /// Of the source's descriptor, if it has one.
  descriptor copy;
};

struct leave_loop : msg::with_request {};

/// The I/O actor around an application's source.
class source_actor final : public polling_actor, descriptor_listener {
public:
  using protocol = loop_actor::protocol::with<join_loop, leave_loop, msg::retire, msg::interrupt_request>;
  static constexpr bool calls_application = true;

  source_actor(caf::actor_config& config, runtime_ptr shared, source_plan plan)
      : polling_actor{config, std::move(shared)}, plan_{std::move(plan)} {}
  source_actor(const source_actor&) = delete;
  source_actor& operator=(const source_actor&) = delete;
  /// A worker that has closed passes no `retire` on.
  ~source_actor() override { stop(); }

  [[nodiscard]] static std::string title() { return "removing a source"; }
  [[nodiscard]] const char* name() const override { return "comm.source"; }

  /// Any thread. The loop watches a copy, so that two sources can share a descriptor, and closing it harms nobody.
  [[nodiscard]] descriptor watchable_copy() const {
    if (!plan_.on_ready) return {};
    const std::string action = "watch descriptor " + std::to_string(plan_.fd);
    auto copy = checked_descriptor(::fcntl(plan_.fd, F_DUPFD_CLOEXEC, 0), action);
    const status trial = epoll_set{action}.add(copy.get(), plan_.events, {}, action);
    if (trial.code() == errc::refused)
      throw error{errc::invalid_argument, "cannot " + action + ": a file or directory is always ready"};
    trial.check();
    return copy;
  }
  /// Any thread. From now on the application's functions are not called.
  void abandon() noexcept { abandoned_.store(true, std::memory_order_relaxed); }

  using loop_actor::handle;
  void handle(join_loop order) {
    joined_ = true;
    turns_per_call_ = order.priority == source_priority::high ? 1 : low_priority_turns;
    if (order.copy && !watched_) {
      watched_ = std::move(order.copy);
      guarded([this] { turns().descriptors().watch(watched_.get(), plan_.events, *this); });
    }
    if (plan_.poll) ask_for_turn();
    finish(*order.request);
  }
  void handle(leave_loop order) {
    stop();
    finish(*order.request);
  }
  void handle(msg::retire order) {
    stop();
    finish(*order.request);
    exit({errc::closed, "the source is gone"});
  }
  /// Its requests never wait.
  void handle(msg::interrupt_request /*order*/) {}

private:
  static constexpr unsigned low_priority_turns = 8;

  [[nodiscard]] bool is_wanted() const noexcept {
    return joined_ && !turns().is_closing() && !abandoned_.load(std::memory_order_relaxed);
  }

  void stop() noexcept {
    joined_ = false;
    ready_ = 0;
    if (watched_) turns().descriptors().unwatch(watched_.get());
    watched_.reset();
  }

  template <class Action>
  void guarded(Action action) noexcept {
    try {
      action();
    } catch (const std::exception& problem) {
      env().log.error(std::string{"a source is removed, because it failed: "} + problem.what());
      stop();
    } catch (...) {
      env().log.error("a source is removed, because it threw an exception of an unknown type");
      stop();
    }
  }

  template <class Action>
  void call_application(Action action) noexcept {
    if (is_wanted()) as_running([&] { guarded([&] { turns().call_application(action); }); });
  }

  void on_ready(int /*fd*/, std::uint32_t events) override {
    ready_ = events;
    ask_for_turn();
  }

  turn_result take_turn() override {
    if (!is_wanted()) return {0, false};
    if (++turns_ % turns_per_call_ != 0) return {0, true};
    std::size_t handled = 0;
    if (plan_.poll) {
      call_application([&] { handled = plan_.poll(); });
    } else if (const auto events = std::exchange(ready_, 0); events != 0) {
      call_application([&] { plan_.on_ready(events); });
      handled = 1;
    }
    return {handled, joined_ && plan_.poll};
  }

  bool arm() override {
    bool idle = ready_ == 0;
    if (plan_.poll) call_application([&] { idle = plan_.is_idle && plan_.is_idle(); });
    return idle;
  }

  source_plan plan_;
  std::atomic<bool> abandoned_{false};
  bool joined_ = false;
  unsigned turns_per_call_ = 1;
  unsigned turns_ = 0;
  descriptor watched_;
  /// What the descriptor has reported since the source's last turn.
  std::uint32_t ready_ = 0;
};

using source_handle = io_handle_of<source_actor>;

std::shared_ptr<io_handle> spawn_source(const messenger& home, source_plan plan) {
  if (!plan.poll && !plan.on_ready) throw error{errc::invalid_argument, "a source needs a function to call"};
  return std::make_shared<source_handle>(home, std::move(plan));
}

void change_need(const communicator& members, int change) {
  auto& home = *static_cast<loop_dispatcher*>(members.home);
  home.enter();
  loop& turns = home.turns();
  if (turns.is_current())
    turns.need_descriptors(change);
  else
    turns.post([&turns, change] { turns.need_descriptors(change); });
}

}  // namespace

io_source io_source::polled(const messenger& home, std::function<std::size_t()> poll, std::function<bool()> is_idle) {
  io_source made;
  made.handle_ = spawn_source(home, {std::move(poll), std::move(is_idle)});
  return made;
}

io_source io_source::watching(const messenger& home, int fd, std::uint32_t events,
                              std::function<void(std::uint32_t)> on_ready) {
  if ((events & (EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE)) != 0)
    throw error{errc::invalid_argument, "a source's descriptor is level-triggered: give only the events to wait for"};
  io_source made;
  made.handle_ = spawn_source(home, {.fd = fd, .events = events, .on_ready = std::move(on_ready)});
  return made;
}

void io_source::add(source_priority priority) const {
  const auto& handle = source_handle::of(handle_, "source");
  handle.send(join_loop{{}, priority, handle.actor().watchable_copy()});
}

operation<done> io_source::remove() const {
  return operation<done>{source_handle::of(handle_, "source").request(leave_loop{})};
}

void io_source::wake() const {
  loop_dispatcher::of(source_handle::of(handle_, "source").home()).turns().post([] {});
}

descriptor_need::descriptor_need(const messenger& home) : home_{messenger_access::share(home)} {
  change_need(messenger_access::communicator_of(home), 1);
}

descriptor_need::~descriptor_need() {
  change_need(*home_, -1);
}

}  // namespace comm
