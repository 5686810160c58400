#pragma once

#include <functional>

#include "libcomm/dispatcher.hpp"
#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

/// Bytes that go out in chunks, behind any other frames. They are read only while `open`.
struct stream {
  frame_kind kind{};
  std::uint64_t id = 0;
  bytes_view data;
  /// The receiver's offset of the first byte.
  std::uint64_t offset = 0;
  std::shared_ptr<const bool> open;
};

/// Names a driver beside its key in a region's handle. Never 0.
constexpr std::uint16_t driver_tag(std::string_view name) noexcept {
  std::uint32_t hash = 0;
  for (const char letter : name) hash = (hash * 131 + static_cast<unsigned char>(letter)) % 65521;
  return static_cast<std::uint16_t>(hash + 1);
}

struct driver_key {
  std::uint16_t driver;
  remote_key key;
};

/// What an endpoint's route can do.
struct route_traits {
  /// We can reach the peer's memory, as far as is known.
  bool has_memory = false;
  /// See `driver_tag`.
  std::uint16_t memory_driver = 0;
  bool copies_by_cpu = false;
  bool passes_descriptors = false;
};

/// An endpoint, as the protocols that it owns see it. No call comes back into the protocol before it returns.
class peer_port {
public:
  using transfer_done = std::function<void(const status&)>;

  virtual void send(bytes_view head, bytes_view body) = 0;
  void send(const control_head& head, bytes_view body = {}) { send(bytes_of(head), body); }
  /// Sends the request's memory as an eager message, and finishes the request once that has left.
  virtual void send_eager(request_state& request) = 0;
  virtual void send_stream(stream data) = 0;
  virtual void send_descriptor(const control_head& head, int fd) = 0;

  [[nodiscard]] virtual const route_traits& route() const noexcept = 0;
  virtual std::optional<remote_key> expose(std::span<std::byte> memory, access mode) = 0;
  virtual void withdraw(const remote_key& key) = 0;
  virtual bool reclaim(const remote_key& key) = 0;
  virtual void release(const remote_key& key) = 0;
  /// `done` is called exactly once, also when the peer is lost. After `errc::refused` the route has no memory.
  virtual std::uint64_t get(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                            transfer_done done) = 0;
  virtual std::uint64_t put(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                            transfer_done done) = 0;
  /// Hastens the `done` of a transfer that `get` or `put` has numbered, as far as is safe.
  virtual void give_up(std::uint64_t transfer) = 0;

  [[nodiscard]] virtual time_point now() const = 0;
  virtual void run_after(duration delay, std::function<void()> action) = 0;
  [[nodiscard]] virtual const settings& config() const noexcept = 0;
  /// "rank 3", say.
  [[nodiscard]] virtual const std::string& peer_name() const noexcept = 0;

protected:
  ~peer_port() = default;
};

}  // namespace comm::detail
