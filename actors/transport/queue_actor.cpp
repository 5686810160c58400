#include <comm/queue.hpp>

#include <sys/epoll.h>

#include "actors/transport/io_actor.hpp"
#include "libcomm/protocol/tag_sender.hpp"
#include "libcomm/units.hpp"
#include "transports/mq/mq.hpp"

namespace comm {

using namespace detail;

namespace {

constexpr duration drain_timeout = std::chrono::seconds{60};

struct queue_send : msg::with_request {};
struct queue_receive : msg::with_request {
  static constexpr bool only_waits = true;
};
struct queue_drain : msg::with_request {
  static constexpr bool only_waits = true;
};
struct queue_close : msg::with_request {};

/// Holds the requests that wait for one queue, and watches it only while there are any.
class queue_actor final : public loop_actor, descriptor_listener {
public:
  using protocol = loop_actor::protocol::with<queue_send, queue_receive, queue_drain, queue_close, msg::retire,
                                              msg::interrupt_request>;
  static constexpr bool calls_application = false;

  queue_actor(caf::actor_config& config, runtime_ptr shared, mq::named_queue* opened)
      : loop_actor{config, std::move(shared)}, queue_{std::move(*opened)} {}

  [[nodiscard]] const char* name() const override { return "comm.queue"; }
  [[nodiscard]] const std::string& title() const { return title_; }
  /// Any thread may ask it for its name and sizes.
  [[nodiscard]] const mq::named_queue& opened() const noexcept { return queue_; }

  using loop_actor::handle;
  void handle(queue_send order) {
    request_state& request = *order.request;
    const std::size_t limit = env().config.backlog_limit;
    if (!sends_.empty() && backlog_ + cost_of(request) > limit)
      return finish(request, {errc::overloaded, "sends of " + format_size(limit) + " already wait for " +
                                                    queue_.name() + " (wait for them, or raise COMM_BACKLOG_LIMIT)"});
    if (closed_.ok()) backlog_ += cost_of(request);
    submit(sends_, request);
  }
  void handle(queue_receive order) { submit(receives_, *order.request); }
  void handle(queue_drain order) { submit(drains_, *order.request); }
  void handle(queue_close order) {
    close({errc::closed, "the message queue " + queue_.name() + " is closed"});
    finish(*order.request);
  }
  void handle(msg::retire order) {
    handle(queue_close{order});
    exit(closed_);
  }
  void handle(msg::interrupt_request order) {
    request_state* request = dispatcher::find(order.which);
    if (request == nullptr) return;
    request_line& line = *lines_.at(request->key);
    end(line, *request,
        order.why == errc::closed ? exit_reason() : interruption(*request, order.why, waiting_for(line)));
    serve();
  }

private:
  using request_line = request_list;

  static std::size_t cost_of(const request_state& request) noexcept { return tag_cost(request.result.data.size()); }

  [[nodiscard]] std::string waiting_for(const request_line& line) const {
    if (&line == &sends_) return "waiting for room in " + queue_.name();
    if (&line == &receives_) return "waiting for a message in " + queue_.name();
    return "waiting for " + queue_.name() + " to drain: " + std::to_string(queue_.count() + sends_.size()) +
           " messages are unread";
  }

  void submit(request_line& line, request_state& request) {
    if (!closed_.ok()) return finish(request, closed_);
    request.key = std::ranges::find(lines_, &line) - lines_.begin();
    line.push_back(request);
    serve();
  }

  void end(request_line& line, request_state& request, status outcome) {
    unlink(line, request);
    if (&line == &sends_) backlog_ -= cost_of(request);
    finish(request, std::move(outcome));
  }

  /// Ends the line's requests for as long as `attempt` succeeds or throws.
  template <class Attempt>
  void advance(request_line& line, Attempt attempt) {
    while (!line.empty()) {
      status outcome;
      try {
        if (!attempt(line.front())) return;
      } catch (const error& problem) {
        outcome = problem.status();
      }
      end(line, line.front(), std::move(outcome));
    }
  }

  bool try_receive(request_state& request) {
    if (request.owner != nullptr && compat::has_quit(*static_cast<const caf::abstract_actor*>(request.owner)))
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
      turns().descriptors().watch(queue_.changes(), EPOLLIN, *this);
    else
      turns().descriptors().unwatch(queue_.changes());
  }

  void on_ready(int /*fd*/, std::uint32_t /*events*/) override {
    as_running([this] {
      queue_.forget_changes();
      serve();
    });
  }

  void close(const status& reason) {
    closed_ = reason;
    for (auto* line : lines_)
      while (!line->empty()) end(*line, line->front(), reason);
    set_watching(false);
    queue_.close();
  }

  mq::named_queue queue_;
  std::string title_ = "waiting on the queue " + queue_.name();
  request_line sends_;
  request_line receives_;
  request_line drains_;
  /// A request's key is its line's place here.
  std::array<request_line*, 3> lines_{&sends_, &receives_, &drains_};
  std::size_t backlog_ = 0;
  bool watching_ = false;
  status closed_;
};

using queue_handle = io_handle_of<queue_actor>;

std::shared_ptr<io_handle> spawn_queue(const messenger& home, mq::named_queue opened) {
  return std::make_shared<queue_handle>(home, &opened);
}

const queue_actor& actor_of(const std::shared_ptr<io_handle>& handle) {
  return queue_handle::of(handle, "queue").actor();
}

template <class Message>
request_state* make_queue_request(const std::shared_ptr<io_handle>& handle) {
  return queue_handle::of(handle, "queue").request(Message{});
}

}  // namespace

queue queue::create(const messenger& home, std::string_view name, const queue_options& options) {
  const logger& log = loop_dispatcher::of(home).env().log;
  const mq::shape wanted{options.mode, options.depth, options.message_size};
  queue made;
  made.handle_ = spawn_queue(home, options.exclusive ? mq::named_queue::create_exclusively(name, wanted)
                                                     : mq::named_queue::create(name, wanted));
  if (options.exclusive && (made.depth() != wanted.depth || made.message_size() != wanted.message_size))
    log.warning("the message queue " + made.name() + " keeps its last owner's depth of " +
                std::to_string(made.depth()) + " and message size of " + std::to_string(made.message_size()) +
                " (unlink it to change them)");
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
  auto* state = make_queue_request<queue_send>(handle_);
  state->result.tag = priority;
  messenger_access::lend(*state, std::move(message));
  return operation<sent>{state};
}

operation<received> queue::recv() const {
  return operation<received>{make_queue_request<queue_receive>(handle_)};
}

operation<done> queue::drained() const {
  auto* state = make_queue_request<queue_drain>(handle_);
  state->timeout = drain_timeout;
  return operation<done>{state};
}

operation<done> queue::close() const {
  return operation<done>{make_queue_request<queue_close>(handle_)};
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
