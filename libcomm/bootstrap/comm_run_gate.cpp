#include "libcomm/bootstrap/comm_run_gate.hpp"

#include "libcomm/bootstrap/launcher_uri.hpp"

namespace comm::detail {
namespace {

/// How soon to send again when comm-run's socket is full.
constexpr std::chrono::milliseconds flush_interval{20};

class comm_run_gate final : public join_gate {
public:
  comm_run_gate(launcher_link& link, int restartable_ranks) : link_{link}, has_successor_(restartable_ranks, true) {
    if (is_restarting()) fd_ = link_.use([](const channel& socket) { return socket.fd(); });
  }
  ~comm_run_gate() override {
    if (is_restarting()) link_.tell(channel_topic::gate_closed);
  }

  [[nodiscard]] int fd() const noexcept override { return fd_; }
  [[nodiscard]] time_point due() const noexcept override { return due_; }

  void poll(time_point now) override {
    link_.use([this](channel& socket) {
      socket.flush();
      while (const auto message = socket.receive()) handle(*message);
      if (!socket.closed()) return;
      fd_ = -1;
      has_successor_.clear();
    });
    plan_flush(now);
  }

  void on_view(std::vector<bytes> /*records*/, bool /*is_first_on_host*/) override {
    if (is_restarting() && !std::exchange(has_view_, true)) tell(channel_topic::member, {});
  }

  [[nodiscard]] bool expects_successor(int rank) const override {
    return rank >= 0 && rank < std::ssize(has_successor_) && has_successor_[rank];
  }

  void put_out(int rank, bytes_view record) override {
    tell(channel_topic::put_out, bytes_of(put_out_request{rank, fingerprint_of(record)}));
  }

private:
  [[nodiscard]] bool is_restarting() const noexcept { return !has_successor_.empty(); }

  void handle(const start_message& message) {
    byte_reader reader{message.body};
    const auto rank = reader.get<std::int32_t>();
    if (message.kind == channel_topic::rank_gone && reader.ok() && expects_successor(rank))
      has_successor_[rank] = false;
  }

  void tell(channel_topic kind, bytes_view body) {
    link_.tell(kind, body);
    plan_flush(std::chrono::steady_clock::now());
  }

  void plan_flush(time_point now) {
    const bool has_unsent = link_.use([](const channel& socket) { return socket.has_unsent(); });
    due_ = has_unsent ? now + flush_interval : time_point::max();
  }

  launcher_link& link_;
  std::vector<bool> has_successor_;
  int fd_ = -1;
  time_point due_ = time_point::max();
  bool has_view_ = false;
};

}  // namespace

std::unique_ptr<join_gate> make_comm_run_gate(launcher_link& link, int restartable_ranks) {
  return std::make_unique<comm_run_gate>(link, restartable_ranks);
}

}  // namespace comm::detail
