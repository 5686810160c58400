#include <comm/queue.hpp>

#include <sys/epoll.h>

#include "actors/job/member.hpp"
#include "actors/sources/io_actor.hpp"
#include "libcomm/protocol/tag_sender.hpp"
#include "libcomm/units.hpp"
#include "transports/mq/mq.hpp"

namespace comm {

using namespace detail;

namespace {

constexpr duration drain_timeout = std::chrono::seconds{60};

/// Holds the requests that wait for one queue, and watches it only while there are any.
class queue_actor final : public io_actor, descriptor_listener {
public:
  queue_actor(caf::actor_config& config, loop_home home, detail::node* owner, mq::named_queue* opened)
      : io_actor{config, std::move(home), owner}, queue_{std::move(*opened)} {}

  [[nodiscard]] const char* name() const override { return "comm.queue"; }
  [[nodiscard]] std::string_view title() const override { return title_; }
  /// Any thread may ask it for its name and sizes.
  [[nodiscard]] const mq::named_queue& opened() const noexcept { return queue_; }

  // Operations
  void submit_send(request_state& request) {
    const std::size_t limit = node_.config().backlog_limit;
    if (!sends_.empty() && backlog_ + cost_of(request) > limit)
      return finish(request, {errc::overloaded, "sends of " + format_size(limit) + " already wait for " +
                                                    queue_.name() + " (wait for them, or raise COMM_BACKLOG_LIMIT)"});
    if (closed_.ok()) backlog_ += cost_of(request);
    submit(sends_, request);
  }
  void submit_receive(request_state& request) { submit(receives_, request); }
  void submit_drain(request_state& request) { submit(drains_, request); }
  void submit_close(request_state& request) {
    stop();
    finish(request);
  }

  void interrupt(const ticket& which, errc why) override {
    for (auto* line : {&sends_, &receives_, &drains_}) {
      const auto at = std::ranges::find_if(*line, [&](auto* each) { return is_ticket_of(which, *each); });
      if (at == line->end()) continue;
      end(*line, at, why == errc::closed ? node_.closed_reason() : interruption(**at, why, waiting_for(*line)));
      return serve();
    }
  }

private:
  using request_line = std::deque<request_state*>;

  static std::size_t cost_of(const request_state& request) noexcept { return tag_cost(request.result.data.size()); }

  [[nodiscard]] std::string waiting_for(const request_line& line) const {
    if (&line == &sends_) return "waiting for room in " + queue_.name();
    if (&line == &receives_) return "waiting for a message in " + queue_.name();
    return "waiting for " + queue_.name() + " to drain: " + std::to_string(queue_.count() + sends_.size()) +
           " messages are unread";
  }

  void submit(request_line& line, request_state& request) {
    if (!closed_.ok()) return finish(request, closed_);
    line.push_back(&request);
    serve();
  }

  void end(request_line& line, const request_line::iterator& at, status outcome) {
    request_state& request = **at;
    line.erase(at);
    if (&line == &sends_) backlog_ -= cost_of(request);
    finish(request, std::move(outcome));
  }

  /// Ends the line's requests for as long as `attempt` succeeds or throws.
  template <class Attempt>
  void advance(request_line& line, Attempt attempt) {
    while (!line.empty()) {
      status outcome;
      try {
        if (!attempt(*line.front())) return;
      } catch (const error& problem) {
        outcome = problem.status();
      }
      end(line, line.begin(), std::move(outcome));
    }
  }

  bool try_receive(request_state& request) {
    if (request.owner != nullptr && compat::has_ended(*static_cast<const caf::abstract_actor*>(request.owner)))
      throw error{errc::cancelled, "its actor has ended"};
    if (request.detached && request.deliver == nullptr && !request.callback)
      throw error{errc::cancelled, "its request was dropped"};
    auto next = queue_.try_receive();
    if (!next) return false;
    request.result.size = next->data.size();
    request.result.tag = next->priority;
    request.result.data = std::move(next->data);
    return true;
  }

  void serve() {
    advance(sends_,
            [this](auto& each) { return queue_.try_send(each.memory, static_cast<unsigned>(each.result.tag)); });
    advance(receives_, [this](auto& each) { return try_receive(each); });
    advance(drains_, [this](auto&) { return sends_.empty() && queue_.count() == 0; });
    try {
      set_watching(!sends_.empty() || !receives_.empty() || !drains_.empty());
    } catch (const error& problem) {
      close(problem.status());
    }
  }

  void set_watching(bool wanted) {
    if (std::exchange(watching_, wanted) == wanted) return;
    if (wanted)
      home().descriptors().watch(queue_.changes(), EPOLLIN, *this);
    else
      home().descriptors().unwatch(queue_.changes());
  }

  void on_ready(int /*fd*/, std::uint32_t /*events*/) override {
    as_running([this] {
      queue_.forget_changes();
      serve();
      return true;
    });
  }

  void stop() override { close({errc::closed, "the message queue " + queue_.name() + " is closed"}); }

  void close(const status& reason) {
    closed_ = reason;
    for (auto* line : {&sends_, &receives_, &drains_})
      while (!line->empty()) end(*line, line->begin(), reason);
    set_watching(false);
    queue_.close();
  }

  mq::named_queue queue_;
  std::string title_ = "waiting on the queue " + queue_.name();
  request_line sends_;
  request_line receives_;
  request_line drains_;
  std::size_t backlog_ = 0;
  bool watching_ = false;
  status closed_;
};

std::shared_ptr<io_handle> spawn_queue(const messenger& home, mq::named_queue opened) {
  node& owner = node_of(home);
  const auto actor = actor_ref<queue_actor>::spawn(owner.home(), &owner, &opened);
  return std::make_shared<io_handle>(messenger_access::communicator_of(home), *actor);
}

queue_actor& actor_of(const std::shared_ptr<io_handle>& handle) {
  return static_cast<queue_actor&>(io_handle::of(handle, "queue").actor());
}

request_state* request_for(const std::shared_ptr<io_handle>& handle, void (queue_actor::*submit)(request_state&)) {
  queue_actor& actor = actor_of(handle);
  return handle->request([&actor, submit](request_state& self) { (actor.*submit)(self); });
}

}  // namespace

queue queue::create(const messenger& home, std::string_view name, const queue_options& options) {
  const logger& log = node_of(home).log();
  const mq::shape wanted{options.mode, options.depth, options.message_size};
  std::size_t discarded = 0;
  queue made;
  made.handle_ = spawn_queue(home, options.exclusive ? mq::named_queue::create_exclusively(name, wanted, discarded)
                                                     : mq::named_queue::create(name, wanted));
  if (discarded != 0)
    log.warning("the owner of the message queue " + made.name() + " is gone; its " + std::to_string(discarded) +
                " unread messages are discarded");
  return made;
}

queue queue::open(const messenger& home, std::string_view name) {
  queue made;
  made.handle_ = spawn_queue(home, mq::named_queue::open(name));
  return made;
}

status queue::unlink(std::string_view name) {
  try {
    mq::named_queue::unlink(name);
    return {};
  } catch (const error& problem) {
    return problem.status();
  }
}

operation<sent> queue::send(source_data message, unsigned priority) const {
  auto* state = request_for(handle_, &queue_actor::submit_send);
  state->result.tag = priority;
  messenger_access::lend(*state, std::move(message));
  return operation<sent>{state};
}

operation<received> queue::recv() const {
  return operation<received>{request_for(handle_, &queue_actor::submit_receive)};
}

operation<done> queue::drained() const {
  auto* state = request_for(handle_, &queue_actor::submit_drain);
  state->timeout = drain_timeout;
  return operation<done>{state};
}

operation<done> queue::close() const {
  return operation<done>{request_for(handle_, &queue_actor::submit_close)};
}

const std::string& queue::name() const {
  return actor_of(handle_).opened().name();
}

std::size_t queue::depth() const {
  return actor_of(handle_).opened().depth();
}

std::size_t queue::message_size() const {
  return actor_of(handle_).opened().message_size();
}

}  // namespace comm
