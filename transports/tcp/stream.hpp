// Frames on a TCP connection: each is a 32-bit word, padding, and the frame. The word has the frame's length in its low
// 26 bits and the padding's in the rest. A length of 0 says goodbye.
#pragma once

#include <memory>
#include <vector>

#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {

/// 1 MiB of data and room for a header. On loopback, writes of a quarter of this were up to a third slower.
inline constexpr std::size_t max_frame = (std::size_t{1} << 20) + 256;
using frame_length = std::uint32_t;
inline constexpr std::size_t cache_line = 64;

/// Lends buffers to the streams that have pending bytes, so that an idle one holds none.
class buffer_pool {
public:
  /// Frames start only within this part of a buffer, so that each can be completed where it is.
  static constexpr std::size_t window = std::size_t{128} << 10;
  using storage = std::array<std::byte, window + cache_line + max_frame + 2 * sizeof(frame_length)>;

  struct buffer {
    std::unique_ptr<storage> memory;
    std::size_t begin = 0;
    std::size_t end = 0;

    [[nodiscard]] std::byte* at(std::size_t offset) const noexcept { return memory->data() + offset; }
    [[nodiscard]] std::size_t size() const noexcept { return end - begin; }
  };

  void fill(buffer& target);
  void take_back(buffer& source);

private:
  std::vector<std::unique_ptr<storage>> spare_;
};

class frame_writer {
public:
  frame_writer(int socket, buffer_pool& pool) noexcept : socket_{socket}, pool_{pool} {}

  /// Keeps a small frame for `flush`, unless enough has gathered.
  bool try_gather(bytes_view head, bytes_view body);
  /// Writes what has gathered and then this frame, copying only what the kernel leaves of it.
  send_result write(bytes_view head, bytes_view body);
  void flush();
  void gather_goodbye() { keep(bytes_of(frame_length{0})); }

  [[nodiscard]] bool is_empty() const noexcept { return kept_.size() == 0; }
  /// The kernel took less than it was offered last.
  [[nodiscard]] bool is_blocked() const noexcept { return blocked_; }
  /// The errno that has ended the connection, or 0.
  [[nodiscard]] int failure() const noexcept { return failure_; }

private:
  void keep(bytes_view data);
  /// Accounts for a system call's result, and gives the bytes that it took beyond those kept.
  std::size_t account_for(ssize_t result, std::size_t offered);

  int socket_;
  buffer_pool& pool_;
  buffer_pool::buffer kept_;
  bool blocked_ = false;
  int failure_ = 0;
};

class frame_reader {
public:
  frame_reader(int socket, buffer_pool& pool) noexcept : socket_{socket}, pool_{pool} {}

  /// Makes one system call and delivers the frames that it completes. Gives their number, or 1 for other progress.
  std::size_t read(int peer, driver_events& events);
  /// Reads and drops some input.
  void discard();
  /// Not ok once the stream has ended.
  [[nodiscard]] const status& end() const noexcept { return end_; }

private:
  std::size_t deliver(int peer, driver_events& events);
  /// Whether a system call's result means that bytes came.
  bool check(ssize_t result);

  int socket_;
  buffer_pool& pool_;
  buffer_pool::buffer input_;
  /// Where the next read stops.
  std::size_t limit_ = buffer_pool::window;
  status end_;
};

}  // namespace comm::detail::tcp
