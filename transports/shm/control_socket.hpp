// The Unix socket beside a pair of rings. It carries the hello, descriptors and the doorbell. When it closes,
// the peer is gone.
#pragma once

#include <array>
#include <initializer_list>

#include "libcomm/address.hpp"
#include "libcomm/os/descriptor.hpp"

namespace comm::detail::shm {

/// The first message in each direction. The sender's ring and pidfd come with it.
struct hello {
  static constexpr std::uint32_t expected_magic = 0x6d687363;  // "cshm"

  // Every wire version starts with these two.
  std::uint32_t magic = expected_magic;
  std::uint32_t version = wire_version;
  worker_id from = 0;
  worker_id to = 0;
  key_kind kind = key_kind::job;
  std::uint8_t is_reply = 0;
  std::array<std::uint8_t, 6> unused{};
  proof signature{};

  [[nodiscard]] proof expected_signature(const secret_key& key) const;
};

/// Later messages are one number: 0 rings the doorbell, and n carries the nth descriptor.
struct socket_message {
  enum class outcome { nothing, message, ended, out_of_descriptors };

  outcome state = outcome::nothing;
  /// As sent, which may be more than `data` holds.
  std::size_t size = 0;
  std::array<std::byte, sizeof(hello)> data{};
  std::array<descriptor, 2> descriptors;
};

/// Throws `comm::error`.
descriptor listen_as(worker_id self);

/// Empty if the listener's queue is full for now. Throws `comm::error` if nobody of our user listens.
descriptor dial(worker_id peer);

/// The pid of the other end, which is 0 in another PID namespace; nothing if it is another user.
std::optional<int> own_user_pid(int socket);

/// Gives 0 or the error number.
int send_message(int socket, bytes_view data, std::initializer_list<int> descriptors = {});

socket_message receive_message(int socket);

}  // namespace comm::detail::shm
