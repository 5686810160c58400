#pragma once

#include <optional>

#include <comm/buffer.hpp>
#include <comm/detail/bytes.hpp>

#include "libcomm/os/epoll_set.hpp"

namespace comm::detail::mq {

struct shape {
  unsigned mode;
  std::size_t depth;
  std::size_t message_size;
};

/// The system's limits; 0 where it does not tell.
struct limits {
  std::size_t depth;
  std::size_t message_size;
  std::size_t queues;
  std::size_t bytes_per_user;

  static limits read();
};

struct message {
  buffer data;
  unsigned priority;
};

/// An open POSIX message queue that never blocks. Its calls throw `comm::error`.
class named_queue {
public:
  static named_queue open(std::string_view name);
  static named_queue create(std::string_view name, const shape& wanted);
  /// Takes over a queue whose creators are gone, with its messages, its feeders and its sizes.
  static named_queue create_exclusively(std::string_view name, const shape& wanted);
  static void unlink(std::string_view name);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::size_t depth() const noexcept { return depth_; }
  [[nodiscard]] std::size_t message_size() const noexcept { return scratch_.size(); }

  /// False if the queue is full.
  bool try_send(bytes_view data, unsigned priority);
  std::optional<message> try_receive();
  [[nodiscard]] std::size_t count() const;

  /// Turns readable when anybody adds or takes a message, and stays so until `forget_changes`.
  [[nodiscard]] int changes() const noexcept { return changes_.fd(); }
  void forget_changes() noexcept;
  /// `name`, `depth` and `message_size` stay valid.
  void close() noexcept;

private:
  named_queue(std::string name, descriptor fd);
  static named_queue adopt_new(const std::string& name, descriptor fd, unsigned mode);

  std::string name_;
  descriptor fd_;
  epoll_set changes_;
  std::size_t depth_ = 0;
  bytes scratch_;
};

}  // namespace comm::detail::mq
