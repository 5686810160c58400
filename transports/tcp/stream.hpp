// Frames on a TCP connection: each is a 32-bit word, padding, and the frame. The word has the frame's length in its low
// 26 bits and the padding's in the rest. A length of 0 says goodbye. With encryption, all this is the content of TLS
// records.
#pragma once

#include "transports/tcp/records.hpp"
#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {

class frame_writer {
public:
  /// Without `tls` it writes in clear.
  frame_writer(int socket, buffer_pool& pool, tls::session* tls) noexcept;

  /// Keeps a small frame for `flush`, unless enough has gathered.
  bool try_gather(bytes_view head, bytes_view body);
  /// Writes what has gathered and then this frame, copying only what the kernel leaves of it.
  send_result write(bytes_view head, bytes_view body);
  void flush();
  void gather_goodbye() { keep(bytes_of(frame_length{0})); }
  void send_alert() {
    if (records_) records_->send_alert();
  }

  [[nodiscard]] bool is_empty() const noexcept { return kept_.size() == 0 && !blocked_; }
  /// The kernel took less than it was offered last.
  [[nodiscard]] bool is_blocked() const noexcept { return blocked_; }
  /// The errno that has ended the connection, or 0.
  [[nodiscard]] int failure() const noexcept { return failure_; }

private:
  void keep(bytes_view data);
  /// Encrypts and writes what has gathered, and then the rest of its last frame.
  void write_records(record_writer& records, bytes_view head, bytes_view body);
  [[nodiscard]] send_result outcome() const noexcept;
  /// Accounts for a system call's result, and gives the bytes that it took beyond those kept.
  std::size_t account_for(ssize_t result, std::size_t offered);

  int socket_;
  buffer_pool& pool_;
  buffer_pool::buffer kept_;
  std::optional<record_writer> records_;
  bool blocked_ = false;
  int failure_ = 0;
};

class frame_reader {
public:
  /// Without `tls` it reads in clear.
  frame_reader(int socket, buffer_pool& pool, tls::session* tls) noexcept : socket_{socket}, pool_{pool}, tls_{tls} {}

  /// Makes one system call and delivers the frames that it completes. Gives their number, or 1 for other progress.
  std::size_t read(int peer, driver_events& events);
  /// Reads and drops some input.
  void discard();
  /// Not ok once the stream has ended.
  [[nodiscard]] const status& end() const noexcept { return end_; }

private:
  std::size_t read_clear(int peer, driver_events& events);
  std::size_t read_records(int peer, driver_events& events);
  std::size_t deliver(int peer, driver_events& events);
  /// Whether a system call's result means that bytes came.
  bool check(ssize_t result);

  int socket_;
  buffer_pool& pool_;
  tls::session* tls_;
  buffer_pool::buffer input_;
  /// Where the next read stops.
  std::size_t limit_ = buffer_pool::window;
  status end_;
};

}  // namespace comm::detail::tcp
