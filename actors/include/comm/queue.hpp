// Named POSIX message queues, by which a program in any language can feed an actor or be fed by one.
#pragma once

#include <memory>
#include <string>

#include <comm/messenger.hpp>

namespace comm {

namespace detail {
class io_handle;
}

/// How a named queue is opened, or made.
struct queue_options {
  /// Fails with `errc::already_exists` if the queue is there, unless libcomm made it and all its creators have closed
  /// it or died: that one is taken over, with its unread messages and its sizes.
  bool exclusive = false;
  /// As given, whatever the umask.
  unsigned mode = 0600;
  /// How many messages a new queue holds.
  std::size_t depth = 10;
  /// The longest message, in bytes.
  std::size_t message_size = 8192;
};

/// An open queue, as an I/O actor of a team's or a worker's loop. Copies name the same one, and the last closes it.
/// None may outlive the job or worker. The threads that may use the team or worker may use it.
///
/// A name is "/" and up to 255 other characters without a slash; a missing "/" is added.
class queue {
public:
  /// Opens the queue, and makes it if it is not there; one that is there keeps its own sizes and mode.
  /// Throws `comm::error`, which names the limit if one was hit.
  static queue create(const messenger& home, std::string_view name, const queue_options& options = {});
  /// Throws `comm::error`; `errc::not_found` if there is no such queue.
  static queue open(const messenger& home, std::string_view name);
  /// Removes the name. The queue lasts while it is open anywhere; without this it outlasts the program.
  static status unlink(std::string_view name);

  /// An empty handle, on which every call throws.
  queue() noexcept = default;

  /// Done when the message is in the queue, in the order sent. The queue hands out higher priorities first. Fails
  /// with `errc::invalid_argument` beyond `message_size()`, and `errc::overloaded` if `COMM_BACKLOG_LIMIT` waits.
  operation<sent> send(source_data message, unsigned priority = 0) const;
  /// The completion's `data` is the next message, and its `tag` the priority.
  operation<received> recv() const;
  /// Done when no send waits and the queue is empty. Its timeout is 60 s unless another is set.
  operation<done> drained() const;
  /// Pending and later operations fail with `errc::closed`. Messages in the queue stay there.
  operation<done> close() const;

  /// As it was opened.
  [[nodiscard]] const std::string& name() const;
  /// How many messages it holds.
  [[nodiscard]] std::size_t depth() const;
  /// The longest message that it takes.
  [[nodiscard]] std::size_t message_size() const;

private:
  std::shared_ptr<detail::io_handle> handle_;
};

}  // namespace comm
