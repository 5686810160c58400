#include "transports/ofi/fabric_driver.hpp"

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
        port_{fabric_, context.host},
        cache_{fabric_, context.host},
        frames_{port_, context},
        // What RMA moves is not encrypted.
        exposures_{context.config.encryption ? nullptr : std::make_shared<exposures>(port_, cache_)},
        transfers_{fabric_, cache_, context},
        sessions_{context, {port_, frames_, transfers_, exposures_ ? exposures_->guard_table() : remote_place{}}} {
    frames_.retry();
  }

  ~fabric_driver() override {
    sessions_.mute();
    transfers_.stop();
    if (exposures_) exposures_->release_all();
    cache_.clear();
    flush_before_exit();
    port_.stop();
  }

  [[nodiscard]] driver_traits describe() const override {
    const fi_info& info = fabric_.info();
    const bool software = fabric_.provider().is_software;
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
  [[nodiscard]] std::unique_ptr<death_probe> make_probe(const worker_address& peer) override {
    return sessions_.make_probe(peer);
  }
  link* as_link() noexcept override { return this; }
  remote_memory* as_remote_memory() noexcept override { return exposures_ ? this : nullptr; }

  void connect(int peer, const worker_address& address) override { sessions_.connect(peer, address); }
  send_result try_send(int peer, bytes_view head, bytes_view body) override {
    return sessions_.try_send(peer, head, body);
  }
  void close(int peer) override { sessions_.close(peer); }

  status attach(int peer, const worker_address& address) override {
    return sessions_.has_session(peer) ? status{} : reach(address);
  }
  void detach(int peer) override { transfers_.abandon(peer, {errc::peer_lost, "the peer is gone"}); }
  std::unique_ptr<memory_registrar> make_registrar(int peer) override {
    return ofi::make_registrar(exposures_, peer < 0 ? exposures::purpose::region : exposures::purpose::offer);
  }
  void get(const transfer& work) override { sessions_.start(work, transfer_engine::direction::get); }
  void put(const transfer& work) override { sessions_.start(work, transfer_engine::direction::put); }
  void give_up(std::uint64_t id) override { transfers_.give_up(id); }

  std::size_t poll() override {
    std::size_t done = move_frames();
    if (transfers_.needs_advance()) done += transfers_.advance();
    if (done != 0) {
      idle_polls_ = 0;
      backoff_ = shortest_backoff;
    } else if (!port_.is_armed() && ++idle_polls_ > polls_until_idle && !is_busy()) {
      port_.try_arm();
    }
    return done;
  }

  void on_ready(int fd, std::uint32_t events) override {
    const bool is_ports = port_.is_woken_by(fd);
    if (!is_ports && !transfers_.on_ready(fd) && !cache_.on_ready(fd)) sessions_.on_ready(fd, events);
    // A peer's RMA shows only here, without a completion.
    idle_polls_ = 0;
    port_.disarm();
    if (poll() != 0 || !is_ports) return;
    port_.try_arm();  // nothing else clears the descriptor
    port_.disarm();
  }

  bool arm() override {
    if (!transfers_.arm() || !sessions_.arm() || !port_.try_arm()) return false;
    const bool has_descriptor = port_.has_descriptor();
    // Providers need not signal when an operation that gave FI_EAGAIN can be retried, so poll on a timer.
    if (is_busy() || (!has_descriptor && !sessions_.empty())) {
      context_.host.poll_at(context_.host.now() + backoff_);
      backoff_ = std::min(2 * backoff_, has_descriptor ? longest_backoff_with_descriptor : longest_backoff_without);
    }
    // The next poll reads the queue, without waiting for the loop to look at the descriptor.
    if (!sessions_.empty()) port_.disarm();
    return true;
  }

private:
  [[nodiscard]] bool is_busy() const noexcept { return frames_.is_busy() || transfers_.is_busy(); }

  std::size_t move_frames() {
    std::span<const queue_entry> results;
    if (!port_.is_armed()) results = port_.read();
    for (const queue_entry& result : results) {
      if (auto* used = static_cast<fragment*>(result.context))
        frames_.on_completion(*used, result);
      else
        context_.log.info("ofi: " + fabric_failure("complete an operation", result.failure).message());
    }
    const std::size_t posted = frames_.retry();
    return results.size() + posted + sessions_.poll(results.empty());
  }

  void flush_before_exit() {
    const auto start = std::chrono::steady_clock::now();
    for (duration waited{}; waited < context_.config.shutdown_timeout;
         waited = std::chrono::steady_clock::now() - start) {
      if (!sessions_.has_unsent() && (!sessions_.has_unconfirmed() || waited >= confirmation_wait)) return;
      port_.disarm();
      if (move_frames() == 0) sessions_.await_control(1ms);
    }
    if (sessions_.has_unsent())
      context_.log.warning("ofi: a peer did not take the last frames within COMM_SHUTDOWN_TIMEOUT; those are lost");
  }

  driver_context context_;
  fabric fabric_;
  /// Carries frames, and is the target of peers' RMA.
  fabric_endpoint port_;
  registration_cache cache_;
  frame_exchange frames_;
  std::shared_ptr<exposures> exposures_;
  transfer_engine transfers_;
  sessions sessions_;
  int idle_polls_ = 0;
  duration backoff_ = shortest_backoff;
};

}  // namespace

std::unique_ptr<driver> make_fabric_driver(const driver_context& context) {
  return std::make_unique<fabric_driver>(context);
}

}  // namespace comm::detail::ofi
