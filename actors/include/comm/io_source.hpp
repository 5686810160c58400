// The application's own work on a worker's loop.
#pragma once

#include <functional>
#include <memory>

#include <comm/messenger.hpp>

namespace comm {

namespace detail {
class io_handle;
}

/// How often the loop gives a source a turn.
enum class source_priority {
  high,  ///< has every turn of the loop
  low,   ///< has every 8th
};

/// A function that the loop polls, or a descriptor that it watches, as an I/O actor of a team's or a worker's loop.
/// Its functions run on that loop: they may start operations and send mail, but not wait. One that throws is logged
/// and removed. A new source is not called before `add`.
///
/// Copies name the same source, and the last one removes it. None may outlive the job or worker. The threads that may
/// use the team or worker may use it.
class io_source {
public:
  /// `poll` does a bounded amount of work, and gives the number of things done. The loop sleeps only if `is_idle` is
  /// given and answers true; whoever makes new work must then call `wake`.
  static io_source polled(const messenger& home, std::function<std::size_t()> poll, std::function<bool()> is_idle = {});
  /// `on_ready` is called for as long as `fd` has one of `events` (`EPOLLIN`, `EPOLLOUT`), or an error or hang-up.
  /// `fd` should not block, and stays the caller's: `add` watches a duplicate, which keeps the file open until the
  /// source is removed. Throws `errc::invalid_argument` for `EPOLLET`, `EPOLLONESHOT` or `EPOLLEXCLUSIVE`.
  static io_source watching(const messenger& home, int fd, std::uint32_t events,
                            std::function<void(std::uint32_t events)> on_ready);

  /// An empty handle, on which every call throws.
  io_source() noexcept = default;

  /// Joins the loop, or changes the priority. Throws `comm::error` if the descriptor cannot be watched.
  void add(source_priority priority = source_priority::high) const;
  /// Once this is done, the source is not called again unless it is added again. Also from its own handler.
  operation<done> remove() const;
  /// Any thread. Makes the loop ask `is_idle` again before it sleeps on.
  void wake() const;

private:
  std::shared_ptr<detail::io_handle> handle_;
};

/// While one lives, the loop checks descriptors on every turn, and not only every `COMM_DESCRIPTOR_INTERVAL`.
/// It may not outlive the job or worker.
class descriptor_need {
public:
  /// For the loop of that team or worker.
  explicit descriptor_need(const messenger& home);
  descriptor_need(const descriptor_need&) = delete;
  descriptor_need& operator=(const descriptor_need&) = delete;
  ~descriptor_need();

private:
  std::shared_ptr<const detail::communicator> home_;
};

}  // namespace comm
