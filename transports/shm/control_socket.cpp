#include "transports/shm/control_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

namespace comm::detail::shm {
namespace {

/// A name in the abstract namespace, which leaves no file behind.
struct socket_name {
  explicit socket_name(worker_id id) {
    const int written = std::snprintf(&address.sun_path[1], sizeof address.sun_path - 1, "libcomm-%016llx",
                                      static_cast<unsigned long long>(id));
    length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + written);
  }

  [[nodiscard]] const sockaddr* raw() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t length = 0;
};

struct alignas(cmsghdr) control_space {
  std::array<std::byte, CMSG_SPACE(2 * sizeof(int))> room{};
};

descriptor make_socket() {
  return checked_descriptor(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open a Unix socket");
}

}  // namespace

proof hello::expected_signature(const secret_key& key) const {
  return prove(key, "shm hello", {bytes_of(*this).first(offsetof(hello, signature))});
}

descriptor listen_as(worker_id self) {
  auto socket = make_socket();
  const socket_name name{self};
  if (::bind(socket.get(), name.raw(), name.length) != 0 || ::listen(socket.get(), SOMAXCONN) != 0)
    system_failure("listen on a Unix socket").check();
  return socket;
}

descriptor dial(worker_id peer) {
  auto socket = make_socket();
  const socket_name name{peer};
  if (::connect(socket.get(), name.raw(), name.length) != 0) {
    if (errno == EAGAIN) return {};
    if (errno == ECONNREFUSED) throw error{errc::peer_lost, "its process ended"};
    system_failure("connect a Unix socket").check();
  }
  if (!own_user_pid(socket.get())) throw error{errc::refused, "its process belongs to another user"};
  return socket;
}

std::optional<int> own_user_pid(int socket) {
  ucred other{};
  socklen_t size = sizeof other;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &size) != 0 || other.uid != ::geteuid()) return {};
  return other.pid;
}

int send_message(int socket, bytes_view data, std::initializer_list<int> descriptors) {
  iovec piece{const_cast<std::byte*>(data.data()), data.size()};
  msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
  control_space control;
  std::size_t count = 0;
  auto* rights = reinterpret_cast<cmsghdr*>(control.room.data());
  for (const int fd : descriptors)
    if (fd >= 0) std::memcpy(CMSG_DATA(rights) + sizeof fd * count++, &fd, sizeof fd);
  if (count != 0) {
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    message.msg_control = rights;
    message.msg_controllen = CMSG_SPACE(count * sizeof(int));
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

socket_message receive_message(int socket) {
  socket_message result;
  iovec piece{result.data.data(), result.data.size()};
  control_space control;
  msghdr message{.msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  ssize_t size = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  // If the peer closed with our messages unread, this error comes once, before the messages that it sent.
  if (size < 0 && errno == ECONNRESET) size = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return result;
  result.state = size <= 0 ? socket_message::outcome::ended : socket_message::outcome::message;
  if (size <= 0) return result;
  result.size = static_cast<std::size_t>(size);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    const std::size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (std::size_t i = 0; i < count; ++i) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
      result.descriptors.at(i).reset(fd);
    }
  }
  // If both descriptors arrived, truncation means that the sender passed too many. The rest are dropped.
  if ((message.msg_flags & MSG_CTRUNC) != 0 && !result.descriptors[1])
    result.state = socket_message::outcome::out_of_descriptors;
  return result;
}

}  // namespace comm::detail::shm
