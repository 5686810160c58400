#include "actors/services/meetings.hpp"

#include <sys/epoll.h>

#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "actors/node/worker_actor.hpp"
#include "libcomm/units.hpp"
#include "transports/tcp/tcp.hpp"

namespace comm::detail {
namespace {

bool allows_tcp(const settings& config) {
  return config.transports.empty() ||
         std::ranges::any_of(config.transports, [](const auto& each) { return folded(each) == "tcp"; });
}

std::unique_ptr<driver> make_wide_tcp_driver(driver_context context) {
  context.single_host = false;
  return make_tcp_driver(context);
}

}  // namespace

meetings::meetings(node& home, switchboard& board, descriptor_listener& listener, std::function<performer()> self)
    : node_{home},
      board_{board},
      listener_{listener},
      self_{std::move(self)},
      doors_{*this, home.config(), CAF_MAJOR_VERSION},
      job_is_wide_{home.spans_hosts() || !allows_tcp(home.config())} {}

void meetings::watch(int fd) {
  node_.turns().descriptors().watch(fd, EPOLLIN, listener_);
}

void meetings::unwatch(int fd) {
  node_.turns().descriptors().unwatch(fd);
}

undo meetings::run_after(duration delay, std::function<void()> action) {
  loop& turns = node_.turns();
  auto timer = turns.run_at(after(turns.now(), delay), [perform = self_(), action] { perform(action); });
  return [&turns, timer]() mutable { turns.cancel(timer); };
}

void meetings::close() {
  doors_.close_all();
}

// Connecting

undo meetings::connect(const street_address& address, const secret_key& key, const answer& reply) {
  const auto state = std::make_shared<attempt>();
  const auto call = [=, this](const status& failure, const std::vector<tcp::ip_port>& places) {
    if (state->is_off) return;
    if (!failure.ok()) return reply(failure, {});
    state->step = doors_.call(address.text(), places, key, [=, this](const status& outcome, bytes_view pass) {
      if (!outcome.ok()) return reply(outcome, {});
      state->step = greet(pass, reply);
    });
  };
  if (address.is_numeric()) {
    call({}, address.resolve());
  } else {
    // The resolver blocks and cannot be interrupted, so it gets a thread that nobody waits for.
    std::thread{[address, call, perform = self_()] {
      try {
        perform([call, places = address.resolve()] { call({}, places); });
      } catch (const error& problem) {
        perform([call, failure = problem.status()] { call(failure, {}); });
      }
    }}.detach();
  }
  return [state] {
    state->is_off = true;
    call_off(state->step);
  };
}

undo meetings::greet(bytes_view pass, const answer& reply) {
  const int peer = node_.peers().add(worker_address::decode(pass));
  // It may have reached us first, and have an endpoint that waits for its address.
  if (!node_.peers().is_member(peer))
    tell_by_mail<&endpoint_actor::start>(node_.endpoint(peer), static_cast<transport_actor*>(nullptr));
  return board_.ask(peer, verb::ping, {},
                    [peer, reply](const status& outcome, bytes_view) { reply(outcome, bytes_of(peer)); });
}

// Widening

bytes meetings::own_pass() const {
  return node_.introductions().pass_of(node_.where().rank)->encode();
}

undo meetings::get_ready(bool for_tcp, answer ready) {
  if (!for_tcp || job_is_wide_) {
    ready({}, own_pass());
    return {};
  }
  const std::uint64_t number = ++last_waiter_;
  awaiting_width_[number] = std::move(ready);
  if (ranks_widening_ == 0) {
    ranks_widening_ = node_.where().size;
    for (int rank = 0; rank < node_.where().size; ++rank)
      board_.ask(rank, verb::widen, {},
                 [this, rank](const status& outcome, bytes_view address) { on_rank_widened(rank, outcome, address); });
  }
  return [this, number] { awaiting_width_.erase(number); };
}

void meetings::on_rank_widened(int rank, const status& outcome, bytes_view address) {
  if (rank == node_.where().rank) own_widening_ = outcome;
  if (outcome.ok())
    for (int other = 0; other < node_.where().size; ++other) board_.say(other, verb::widened, address);
  if (--ranks_widening_ != 0) return;
  job_is_wide_ = own_widening_.ok();
  for (const auto& [number, ready] : std::exchange(awaiting_width_, {})) ready(own_widening_, own_pass());
}

bytes meetings::widen() {
  if (!allows_tcp(node_.config())) throw error{errc::refused, "COMM_TRANSPORTS does not allow tcp"};
  if (!wide_address_) {
    const auto added = open_transport(node_, make_wide_tcp_driver);
    auto transports = node_.worker().transports();
    transports.push_back(added);
    tell<&worker_actor::supervise>(node_.worker(), std::move(transports));
    wide_address_ = node_.address();
    std::erase_if(wide_address_->parts, [](const auto& part) { return part.driver == "tcp"; });
    wide_address_->parts.push_back({added->traits().name, added->traits().latency, added->driver_address()});
    node_.introductions().update(node_.where().rank, *wide_address_);
  }
  return wide_address_->encode();
}

void meetings::on_widened(bytes_view address) {
  auto wide = worker_address::decode(address);
  const int rank = node_.peers().find(wide.id);
  if (rank >= 0 && node_.peers().is_member(rank)) node_.introductions().update(rank, std::move(wide));
}

}  // namespace comm::detail
