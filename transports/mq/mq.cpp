// A queue has no owner of its own, so its creators hold a shared `flock` on it, which the kernel drops when they die.
// Other programs take no such lock, so only a queue that bears libcomm's mark is ever taken for abandoned. The mark
// is the queue's file size: it means nothing to the kernel, and unlike a mode bit it changes nothing for users.
#include "transports/mq/mq.hpp"

#include <fcntl.h>
#include <mqueue.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <fstream>

namespace comm::detail::mq {
namespace {

constexpr off_t libcomm_mark = 0x636d;
/// Each attempt fails only if another process made or removed the name in that instant.
constexpr int most_attempts = 1000;

std::string checked_name(std::string_view given) {
  const std::string rest{given.substr(given.starts_with('/') ? 1 : 0)};
  if (rest.empty() || rest.size() > NAME_MAX || rest == "." || rest == ".." ||
      rest.find_first_of(std::string_view{"/\0", 2}) != std::string::npos)
    throw error{errc::invalid_argument, "\"" + std::string{given} +
                                            "\" is no name for a message queue: expected 1 to 255 characters, "
                                            "with no slash but an optional first one"};
  return "/" + rest;
}

std::size_t system_setting(const std::string& name) {
  std::size_t value = 0;
  std::ifstream{"/proc/sys/fs/mqueue/" + name} >> value;
  return value;
}

/// The kernel's own errors hide which limit was hit.
status creation_failure(const std::string& name, const shape& wanted, int number) {
  const std::string action = "create the message queue " + name;
  const auto limit = [&](const std::string& what) { return status{errc::exhausted, "cannot " + action + ": " + what}; };
  const limits most = limits::read();
  if (number == EMFILE && descriptor{::eventfd(0, EFD_CLOEXEC)})
    return limit("the per-user limit of " + std::to_string(most.bytes_per_user) +
                 " bytes for queues is used up (raise it with ulimit -q, or unlink a queue)");
  if (number == ENOSPC)
    return limit("the system's limit of " + std::to_string(most.queues) +
                 " queues is used up (raise fs.mqueue.queues_max, or unlink a queue)");
  if (number == EINVAL && wanted.depth > most.depth)
    return limit("a depth of " + std::to_string(wanted.depth) + " is above the limit of " + std::to_string(most.depth) +
                 " (raise fs.mqueue.msg_max)");
  if (number == EINVAL && wanted.message_size > most.message_size)
    return limit("messages of " + std::to_string(wanted.message_size) + " bytes are above the limit of " +
                 std::to_string(most.message_size) + " (raise fs.mqueue.msgsize_max)");
  return system_failure(action, number);
}

/// Empty if the name is taken.
descriptor make_new(const std::string& name, const shape& wanted) {
  if (wanted.depth == 0 || wanted.message_size == 0 || wanted.mode > 0777)
    throw error{errc::invalid_argument,
                "the message queue " + name + " needs a depth and a message size above 0, and a mode of at most 0777"};
  mq_attr sizes{};
  sizes.mq_maxmsg = static_cast<long>(std::min<std::size_t>(wanted.depth, LONG_MAX));
  sizes.mq_msgsize = static_cast<long>(std::min<std::size_t>(wanted.message_size, LONG_MAX));
  descriptor fd{::mq_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_NONBLOCK, wanted.mode, &sizes)};
  if (!fd && errno != EEXIST) creation_failure(name, wanted, errno).check();
  return fd;
}

/// With as much access as its mode gives. Empty if there is no such queue.
descriptor open_existing(const std::string& name) {
  for (const int access : {O_RDWR, O_WRONLY, O_RDONLY}) {
    descriptor fd{::mq_open(name.c_str(), access | O_NONBLOCK)};
    if (fd || errno == ENOENT) return fd;
    if (errno != EACCES) break;
  }
  system_failure("open the message queue " + name).check();
  return {};
}

struct stat facts_of(const descriptor& fd) {
  struct stat facts {};
  if (::fstat(fd.get(), &facts) != 0) system_failure("examine a message queue").check();
  return facts;
}

mq_attr attributes_of(const descriptor& fd) {
  mq_attr attributes{};
  if (::mq_getattr(fd.get(), &attributes) != 0) system_failure("examine a message queue").check();
  return attributes;
}

[[noreturn]] void refuse_taken_name(const std::string& name, const char* why) {
  throw error{errc::already_exists, "cannot create the message queue " + name + ": " + why};
}

}  // namespace

limits limits::read() {
  rlimit budget{};
  ::getrlimit(RLIMIT_MSGQUEUE, &budget);
  return {system_setting("msg_max"), system_setting("msgsize_max"), system_setting("queues_max"), budget.rlim_cur};
}

named_queue::named_queue(std::string name, descriptor fd)
    : name_{std::move(name)}, fd_{std::move(fd)}, changes_{"watch the message queue " + name_} {
  const mq_attr sizes = attributes_of(fd_);
  depth_ = static_cast<std::size_t>(sizes.mq_maxmsg);
  scratch_.resize(static_cast<std::size_t>(sizes.mq_msgsize));
  // epoll has no event for an empty queue, but in edge-triggered mode it reports every message that is taken.
  changes_.add(fd_.get(), EPOLLIN | EPOLLOUT | EPOLLET, {}, "watch the message queue " + name_).check();
}

named_queue named_queue::adopt_new(const std::string& name, descriptor fd, unsigned mode) {
  try {
    if (::flock(fd.get(), LOCK_SH | LOCK_NB) != 0 || ::ftruncate(fd.get(), libcomm_mark) != 0 ||
        ::fchmod(fd.get(), mode) != 0)
      system_failure("take ownership of the message queue " + name).check();
    return {name, std::move(fd)};
  } catch (const error&) {
    ::mq_unlink(name.c_str());
    throw;
  }
}

named_queue named_queue::open(std::string_view name) {
  const std::string full = checked_name(name);
  descriptor fd = open_existing(full);
  if (!fd) throw error{errc::not_found, "there is no message queue " + full};
  return {full, std::move(fd)};
}

named_queue named_queue::create(std::string_view name, const shape& wanted) {
  const std::string full = checked_name(name);
  for (int attempt = 0; attempt < most_attempts; ++attempt, ::sched_yield()) {
    if (auto fd = make_new(full, wanted)) return adopt_new(full, std::move(fd), wanted.mode);
    if (auto fd = open_existing(full); fd && ::flock(fd.get(), LOCK_SH | LOCK_NB) == 0 && facts_of(fd).st_nlink != 0)
      return {full, std::move(fd)};
  }
  refuse_taken_name(full, "another process has locked it");
}

named_queue named_queue::create_exclusively(std::string_view name, const shape& wanted) {
  const std::string full = checked_name(name);
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    if (auto fd = make_new(full, wanted)) return adopt_new(full, std::move(fd), wanted.mode);
    descriptor old = open_existing(full);
    if (!old) continue;
    if (facts_of(old).st_size != libcomm_mark)
      refuse_taken_name(full, "another program has made it (unlink it, or choose another name)");
    if (facts_of(old).st_uid != ::geteuid()) refuse_taken_name(full, "it belongs to another user");
    if (::flock(old.get(), LOCK_EX | LOCK_NB) != 0) refuse_taken_name(full, "its owner is still running");
    // Somebody else may have unlinked it before we had the lock.
    if (facts_of(old).st_nlink == 0) continue;
    if (::flock(old.get(), LOCK_SH | LOCK_NB) != 0 || ::fchmod(old.get(), wanted.mode) != 0)
      system_failure("take ownership of the message queue " + full).check();
    return {full, std::move(old)};
  }
  refuse_taken_name(full, "other processes keep replacing it");
}

void named_queue::unlink(std::string_view name) {
  const std::string full = checked_name(name);
  if (::mq_unlink(full.c_str()) != 0) system_failure("unlink the message queue " + full).check();
}

bool named_queue::try_send(bytes_view data, unsigned priority) {
  if (data.size() > message_size())
    throw error{errc::invalid_argument, "a message of " + std::to_string(data.size()) + " bytes is too long for " +
                                            name_ + ", which takes " + std::to_string(message_size())};
  if (priority >= MQ_PRIO_MAX)
    throw error{errc::invalid_argument, "a message's priority is at most " + std::to_string(MQ_PRIO_MAX - 1)};
  if (::mq_send(fd_.get(), data.empty() ? "" : reinterpret_cast<const char*>(data.data()), data.size(), priority) == 0)
    return true;
  if (const int number = errno; number != EAGAIN)
    system_failure("send to the message queue " + name_, number == EBADF ? EACCES : number).check();
  return false;
}

std::optional<message> named_queue::try_receive() {
  unsigned priority = 0;
  const ssize_t size = ::mq_receive(fd_.get(), reinterpret_cast<char*>(scratch_.data()), scratch_.size(), &priority);
  if (size >= 0) return message{buffer::copy_of(bytes_view{scratch_}.first(static_cast<std::size_t>(size))), priority};
  if (const int number = errno; number != EAGAIN)
    system_failure("receive from the message queue " + name_, number == EBADF ? EACCES : number).check();
  return std::nullopt;
}

std::size_t named_queue::count() const {
  return static_cast<std::size_t>(attributes_of(fd_).mq_curmsgs);
}

void named_queue::forget_changes() noexcept {
  epoll_event event{};
  changes_.wait({&event, 1}, epoll_set::wait_mode::poll);
}

void named_queue::close() noexcept {
  changes_.close();
  fd_.reset();
}

}  // namespace comm::detail::mq
