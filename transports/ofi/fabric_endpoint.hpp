#pragma once

#include "transports/ofi/fabric.hpp"

namespace comm::detail::ofi {

/// Registered memory that lasts as long as its endpoint.
struct block {
  std::span<std::byte> memory;
  void* local = nullptr;
  remote_place remote;
};

struct queue_entry {
  void* context = nullptr;
  std::size_t size = 0;
  /// A positive libfabric error, or 0.
  int failure = 0;
};

/// A libfabric endpoint with its buffers and a completion queue of its own, so that it can close while others go on.
/// The loop watches the queue's descriptor.
class fabric_endpoint {
public:
  static constexpr std::size_t longest_name = 256;

  fabric_endpoint(fabric& owner, driver_host& host);
  fabric_endpoint(const fabric_endpoint&) = delete;
  fabric_endpoint& operator=(const fabric_endpoint&) = delete;
  ~fabric_endpoint();

  [[nodiscard]] fabric& owner() const noexcept { return fabric_; }
  [[nodiscard]] fid_ep* handle() const noexcept { return endpoint_.get(); }
  /// The endpoint to post on. Disarms the queue, so that the next poll reads it.
  fid_ep* use() noexcept {
    armed_ = false;
    return endpoint_.get();
  }
  [[nodiscard]] bytes name() const;
  /// Zeroed, in pages of its own. Throws if it cannot be registered.
  block allocate(std::size_t size, std::uint64_t access);

  /// Makes progress, and gives some completions. They are valid until the next call.
  std::span<const queue_entry> read();
  [[nodiscard]] bool has_descriptor() const noexcept { return wait_fd_ >= 0; }
  [[nodiscard]] bool is_woken_by(int fd) const noexcept { return fd == wait_fd_; }
  void drop_descriptor() noexcept;
  /// False if the provider has work now. If not, and there is a descriptor, that will show any new work.
  bool try_arm();
  [[nodiscard]] bool is_armed() const noexcept { return armed_; }
  void disarm() noexcept { armed_ = false; }

  /// Ends all operations. The provider uses no context and no buffer afterwards.
  void stop() noexcept;

private:
  struct unmapper {
    std::size_t size;
    void operator()(std::byte* start) const noexcept;
  };

  void open_queue();

  fabric& fabric_;
  driver_host& host_;
  owned<fid_cq> queue_;
  std::vector<std::unique_ptr<std::byte, unmapper>> memory_;
  std::vector<registration> registrations_;
  owned<fid_ep> endpoint_;
  std::array<queue_entry, 16> completions_;
  int wait_fd_ = -1;
  bool armed_ = false;
};

}  // namespace comm::detail::ofi
