#include <comm/io_source.hpp>

#include <fcntl.h>
#include <sys/epoll.h>

#include "actors/job/member.hpp"
#include "actors/node/worker_actor.hpp"
#include "actors/sources/io_actor.hpp"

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

class source_actor final : public io_actor, poller, descriptor_listener {
public:
  source_actor(caf::actor_config& config, loop_home home, detail::node* owner, source_plan plan)
      : io_actor{config, std::move(home), owner}, plan_{std::move(plan)} {}

  [[nodiscard]] const char* name() const override { return "comm.source"; }

  /// Any thread. The loop watches a copy, so that two sources can share a descriptor, and closing it harms nobody.
  [[nodiscard]] descriptor watchable_copy() const {
    if (!plan_.on_ready) return {};
    const std::string action = "watch descriptor " + std::to_string(plan_.fd);
    auto copy = checked_descriptor(::fcntl(plan_.fd, F_DUPFD_CLOEXEC, 0), action);
    const auto trial = checked_descriptor(::epoll_create1(EPOLL_CLOEXEC), action);
    epoll_event event{plan_.events, {}};
    if (::epoll_ctl(trial.get(), EPOLL_CTL_ADD, copy.get(), &event) == 0) return copy;
    if (errno == EPERM)
      throw error{errc::invalid_argument, "cannot " + action + ": a file or directory is always ready"};
    throw error{errc::system, system_failure(action).message()};
  }

  // Operations
  void join(poll_rate rate, descriptor copy) {
    joined_ = true;
    tell<&worker_actor::add_source>(node_.worker(), static_cast<poller*>(this), rate);
    if (!copy || watched_) return;
    watched_ = std::move(copy);
    guarded([this] { home().descriptors().watch(watched_.get(), plan_.events, *this); });
  }

  void stop() override {
    joined_ = false;
    ready_ = 0;
    if (watched_) home().descriptors().unwatch(watched_.get());
    watched_.reset();
    tell<&worker_actor::remove_source>(node_.worker(), static_cast<poller*>(this));
  }

private:
  template <class Action>
  void guarded(Action action) noexcept {
    try {
      action();
    } catch (const std::exception& problem) {
      node_.log().error(std::string{"a source is removed, because it failed: "} + problem.what());
      stop();
    } catch (...) {
      node_.log().error("a source is removed, because it threw an exception of an unknown type");
      stop();
    }
  }

  template <class Action>
  void call_application(Action action) noexcept {
    if (!joined_ || !is_wanted()) return;
    as_running([&] {
      guarded(action);
      return true;
    });
  }

  void on_ready(int /*fd*/, std::uint32_t events) override { ready_ = events; }

  std::size_t take_turn() override {
    std::size_t handled = 0;
    if (plan_.poll) {
      call_application([&] { handled = plan_.poll(); });
    } else if (const auto events = std::exchange(ready_, 0); events != 0) {
      call_application([&] { plan_.on_ready(events); });
      handled = 1;
    }
    return handled;
  }

  bool arm() override {
    bool idle = ready_ == 0;
    if (plan_.poll) call_application([&] { idle = plan_.is_idle && plan_.is_idle(); });
    return idle;
  }

  source_plan plan_;
  bool joined_ = false;
  descriptor watched_;
  /// What the descriptor has reported since the source's last turn.
  std::uint32_t ready_ = 0;
};

std::shared_ptr<io_handle> spawn_source(const messenger& home, source_plan plan) {
  if (!plan.poll && !plan.on_ready) throw error{errc::invalid_argument, "a source needs a function to call"};
  node& owner = node_of(home);
  const auto actor = actor_ref<source_actor>::spawn(owner.home(), &owner, std::move(plan));
  return std::make_shared<io_handle>(messenger_access::communicator_of(home), *actor);
}

void change_need(const communicator& members, int change) {
  auto& home = *static_cast<node*>(members.home);
  perform_in_worker(home, [&home, change] { home.turns().need_descriptors(change); });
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
  const auto& handle = io_handle::of(handle_, "source");
  auto& source = static_cast<source_actor&>(handle.actor());
  const auto rate = priority == source_priority::high ? poll_rate::every_turn : poll_rate::every_8th_turn;
  handle.perform([&source, rate, copy = std::make_shared<descriptor>(source.watchable_copy())] {
    source.join(rate, std::move(*copy));
  });
}

operation<done> io_source::remove() const {
  const auto& handle = io_handle::of(handle_, "source");
  return operation<done>{handle.request([&source = static_cast<source_actor&>(handle.actor())](request_state& self) {
    source.stop();
    finish(self);
  })};
}

void io_source::wake() const {
  io_handle::of(handle_, "source").home().turns().post([] {});
}

descriptor_need::descriptor_need(const messenger& home) : home_{messenger_access::communicator_of(home)} {
  change_need(home_, 1);
}

descriptor_need::~descriptor_need() {
  change_need(home_, -1);
}

}  // namespace comm
