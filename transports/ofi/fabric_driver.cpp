#include "transports/ofi/fabric_driver.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "transports/ofi/sessions.hpp"

namespace comm::detail::ofi {
namespace {

using namespace std::chrono_literals;

/// Reading the queue may cost system calls, so after this many idle polls the driver waits on the provider's
/// descriptor.
constexpr int polls_until_idle = 4096;
constexpr duration shortest_backoff = 50us;
constexpr duration longest_backoff_with_descriptor = 20ms;
constexpr duration longest_backoff_without = 1ms;
/// How long a driver that ends waits for closed peers to confirm. A peer on the same thread cannot.
constexpr duration confirmation_wait = 250ms;

class fabric_driver final : public driver, link, remote_memory {
public:
  explicit fabric_driver(const driver_context& context)
      : context_{context},
        fabric_{context},
        frames_{fabric_, context.events},
        exposures_{std::make_shared<exposures>(fabric_)},
        transfers_{fabric_, context},
        sessions_{context, {fabric_, frames_, transfers_, exposures_->guard_table()}} {
    if (fabric_.wait_fd() >= 0) context_.host.watch(fabric_.wait_fd(), EPOLLIN);
    frames_.retry();
  }

  ~fabric_driver() override {
    sessions_.mute();
    exposures_->release_all();
    flush_before_exit();
    if (fabric_.wait_fd() >= 0) context_.host.unwatch(fabric_.wait_fd());
    fabric_.stop();
  }

  [[nodiscard]] driver_traits describe() const override {
    const fi_info& info = fabric_.info();
    const bool software = is_software(&info);
    const bool knows_speed = info.nic != nullptr && info.nic->link_attr != nullptr && info.nic->link_attr->speed != 0;
    const double nic_speed = knows_speed ? static_cast<double>(info.nic->link_attr->speed) / 8 : 12.5e9;
    return {.name = "ofi",
            .max_frame = frames_.max_frame(),
            .latency = software ? 30us : 3us,  // over the kernel's sockets it is behind the tcp driver
            .bytes_per_second = software ? 1e9 : nic_speed,
            .details = std::string{"provider "} + info.fabric_attr->prov_name + ", device " + info.domain_attr->name};
  }
  [[nodiscard]] bytes address() const override { return sessions_.address(); }
  [[nodiscard]] status reach(const worker_address& peer) const override { return sessions_.reach(peer); }
  link* as_link() noexcept override { return this; }
  remote_memory* as_remote_memory() noexcept override { return this; }

  void connect(int peer, const worker_address& address) override { sessions_.connect(peer, address); }
  send_result try_send(int peer, bytes_view head, bytes_view body) override {
    return sessions_.is_open(peer) ? frames_.try_send(peer, head, body) : send_result::full;
  }
  void close(int peer) override { sessions_.close(peer); }

  status attach(int peer, const worker_address& address) override {
    return sessions_.has_session(peer) ? status{} : reach(address);
  }
  void detach(int peer) override { transfers_.abandon(peer, {errc::peer_lost, "the peer is gone"}); }
  std::unique_ptr<memory_registrar> make_registrar(int /*peer*/) override { return ofi::make_registrar(exposures_); }
  void get(const transfer& work) override { start(work, transfer_engine::direction::get); }
  void put(const transfer& work) override { start(work, transfer_engine::direction::put); }
  void give_up(std::uint64_t id) override { transfers_.give_up(id); }

  std::size_t poll() override {
    std::size_t done = move_frames();
    if (transfers_.is_busy() || transfers_.has_reports()) done += transfers_.advance();
    if (done != 0) {
      idle_polls_ = 0;
      backoff_ = shortest_backoff;
    } else if (!fabric_.is_armed() && ++idle_polls_ > polls_until_idle && !is_busy()) {
      fabric_.try_arm();
    }
    return done;
  }

  void on_ready(int fd, std::uint32_t events) override {
    if (fd != fabric_.wait_fd()) sessions_.on_ready(fd, events);
    // A peer's RMA shows only here, without a completion.
    idle_polls_ = 0;
    fabric_.disarm();
    if (poll() != 0 || fd != fabric_.wait_fd()) return;
    fabric_.try_arm();  // nothing else clears the descriptor
    fabric_.disarm();
  }

  bool arm() override {
    const bool has_descriptor = fabric_.wait_fd() >= 0;
    if (transfers_.has_reports() || !sessions_.arm() || (has_descriptor && !fabric_.try_arm())) return false;
    // Providers need not signal when an operation that gave FI_EAGAIN can be retried, so poll on a timer.
    if (is_busy() || (!has_descriptor && !sessions_.empty())) {
      context_.host.poll_at(context_.host.now() + backoff_);
      backoff_ = std::min(2 * backoff_, has_descriptor ? longest_backoff_with_descriptor : longest_backoff_without);
    }
    // The next poll reads the queue, without waiting for the loop to look at the descriptor.
    if (!sessions_.empty()) fabric_.disarm();
    return true;
  }

private:
  [[nodiscard]] bool is_busy() const noexcept { return frames_.is_busy() || transfers_.is_busy(); }

  void start(const transfer& work, transfer_engine::direction way) {
    if (!sessions_.is_open(work.peer)) return transfers_.reject(work, {errc::peer_lost, "the peer is gone"});
    transfers_.start(work, way);
  }

  std::size_t move_frames() {
    std::span<queue_entry> results;
    if (!fabric_.is_armed()) results = fabric_.read(completions_);
    for (const queue_entry& result : results) {
      auto* used = static_cast<fragment*>(result.context);
      if (used == nullptr) {
        context_.log.info("ofi: " + fabric_failure("complete an operation", result.failure).message());
      } else if (used->use == fragment_use::transfer) {
        transfers_.on_completion(*used, result);
      } else {
        frames_.on_completion(*used, result);
      }
    }
    const std::size_t posted = frames_.retry();
    return results.size() + posted + sessions_.poll(results.empty());
  }

  void flush_before_exit() {
    const auto start = std::chrono::steady_clock::now();
    for (duration waited{}; waited < context_.config.shutdown_timeout;
         waited = std::chrono::steady_clock::now() - start) {
      if (!sessions_.has_unsent() && (!sessions_.has_unconfirmed() || waited >= confirmation_wait)) return;
      fabric_.disarm();
      if (move_frames() == 0) sessions_.await_control(1ms);
    }
    if (sessions_.has_unsent())
      context_.log.warning("ofi: a peer did not take the last frames within COMM_SHUTDOWN_TIMEOUT; those are lost");
  }

  driver_context context_;
  fabric fabric_;
  frame_exchange frames_;
  std::shared_ptr<exposures> exposures_;
  transfer_engine transfers_;
  sessions sessions_;
  std::array<queue_entry, 16> completions_;
  int idle_polls_ = 0;
  duration backoff_ = shortest_backoff;
};

}  // namespace

std::unique_ptr<driver> make_fabric_driver(const driver_context& context) {
  return std::make_unique<fabric_driver>(context);
}

}  // namespace comm::detail::ofi
