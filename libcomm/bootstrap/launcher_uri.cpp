#include "libcomm/bootstrap/launcher_uri.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include <thread>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

struct listener_address {
  explicit listener_address(std::uint64_t listener_id) {
    const auto name = "comm-run-" + to_hex(bytes_of(listener_id));
    std::ranges::copy(name, &address.sun_path[1]);
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

/// A connect request, with room for exactly one descriptor.
struct datagram {
  datagram() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  datagram(const datagram&) = delete;
  datagram& operator=(const datagram&) = delete;

  struct {
    std::uint32_t version;
    std::int32_t rank;
    secret_key token;
    std::uint64_t report;
    std::int64_t restarts;
  } body{};
  iovec part{&body, sizeof body};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

descriptor datagram_socket(int flags) {
  return checked_descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | flags, 0), "make a socket");
}

}  // namespace

std::string launcher_uri::encode() const {
  return joined(
      {std::to_string(launcher_version), std::to_string(rank), std::to_string(socket), std::to_string(socket_inode),
       std::to_string(listener_id), std::to_string(restarts), to_hex(bytes_of(token))},
      ",");
}

launcher_uri launcher_uri::decode(std::string_view text) {
  auto fields = split_list(text);
  fields.resize(7);
  const auto version = parse_number<std::uint32_t>(fields[0]);
  if (version && *version != launcher_version)
    throw error{errc::version_mismatch, "comm-run speaks version " + fields[0] +
                                            " of the launcher protocol and this program version " +
                                            std::to_string(launcher_version) + ": use the comm-run of its libcomm"};
  const auto rank = parse_number<int>(fields[1]);
  const auto socket = parse_number<int>(fields[2]);
  const auto inode = parse_number<std::uint64_t>(fields[3]);
  const auto listener_id = parse_number<std::uint64_t>(fields[4]);
  const auto restarts = parse_number<int>(fields[5]);
  const auto token = from_hex(fields[6]);
  if (!version || !rank || !socket || !inode || !listener_id || !restarts || *restarts < 0 || !token ||
      token->size() != sizeof(secret_key))
    throw error{errc::invalid_argument, "COMM_LAUNCHER is not valid: only comm-run should set it"};
  return {*rank, *socket, *inode, *listener_id, byte_reader{*token}.get<secret_key>(), *restarts};
}

std::uint64_t inode_of_descriptor(int fd) noexcept {
  struct stat facts {};
  return ::fstat(fd, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

descriptor connect_to_launcher(const launcher_uri& uri, deadline end, std::uint64_t report) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) system_failure("make a socket").check();
  descriptor ours{ends[0]};
  const descriptor theirs{ends[1]};

  listener_address target{uri.listener_id};
  datagram message;
  message.body = {launcher_version, uri.rank, uri.token, report, uri.restarts};
  message.header.msg_name = &target.address;
  message.header.msg_namelen = target.size;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &ends[1], sizeof(int));

  const bool inherited = uri.socket_inode != 0 && inode_of_descriptor(uri.socket) == uri.socket_inode;
  const auto own_socket = inherited ? descriptor{} : datagram_socket(0);
  const int sender = inherited ? uri.socket : own_socket.get();
  // The listener's queue is short, so the send may block.
  const timeval slice{.tv_sec = 0, .tv_usec = 250'000};
  ::setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &slice, sizeof slice);
  while (::sendmsg(sender, &message.header, MSG_NOSIGNAL) < 0) {
    if (errno == ECONNREFUSED)
      throw error{errc::unreachable, "the comm-run that set COMM_LAUNCHER has ended or is out of reach"};
    // Too many of the user's descriptors are in flight, until their receivers read them.
    if (errno == ETOOMANYREFS && milliseconds_until(end) != 0)
      std::this_thread::sleep_for(std::chrono::milliseconds{5});
    else if (errno != EAGAIN && errno != EINTR)
      system_failure("reach comm-run").check();
    if (milliseconds_until(end) == 0) throw error{errc::timed_out, "comm-run does not answer (COMM_START_TIMEOUT)"};
  }
  return ours;
}

descriptor listen_for_ranks(std::uint64_t listener_id) {
  auto socket = datagram_socket(SOCK_NONBLOCK);
  const listener_address name{listener_id};
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&name.address), name.size) != 0)
    system_failure("listen for ranks").check();
  return socket;
}

std::optional<rank_connection> accept_rank(int listener, const secret_key& token) {
  datagram message;
  const auto size = ::recvmsg(listener, &message.header, MSG_CMSG_CLOEXEC);
  if (size < 0) return std::nullopt;
  int fd = -1;
  if (cmsghdr* rights = CMSG_FIRSTHDR(&message.header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  descriptor socket{fd};
  if (size != sizeof message.body || message.body.version != launcher_version || !same_proof(message.body.token, token))
    return std::nullopt;
  if (!socket && (message.header.msg_flags & MSG_CTRUNC) != 0)
    system_failure("admit rank " + std::to_string(message.body.rank), EMFILE).check();
  if (inode_of_descriptor(socket.get()) == 0) return std::nullopt;
  return rank_connection{message.body.rank, std::move(socket), message.body.report, message.body.restarts};
}

}  // namespace comm::detail
