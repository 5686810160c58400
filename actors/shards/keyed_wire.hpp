// How keyed messages are written for one stream between two processes, and read from it.
//
// A message is its verb and its flags in one byte, and then variable-length numbers: its sender, its index, its own
// number and the place of its types. All but an answer go on with the shard, the epoch, the label's length, the call if
// there is one, and the label. The rest is the body. So a small request moves one cache line of a ring.
//
// A list of types crosses once, as `types` with its place and its names.
#pragma once

#include "actors/shards/keyed_message.hpp"
#include "actors/shards/label.hpp"

namespace comm::detail {

/// The bytes of one message. They last until the next is written, and as long as the message does.
class wire_message {
public:
  /// `place` is that of its types, or 0.
  void write(const keyed_message& message, std::size_t place);
  void write(const value_types& types, std::size_t place);

  [[nodiscard]] bytes_view front() const noexcept { return {front_.data(), size_}; }
  [[nodiscard]] bytes_view rest() const noexcept { return rest_; }

private:
  static constexpr std::size_t longest_head = 128;
  static constexpr std::size_t longest_copied_body = 1024;

  std::size_t size_ = 0;
  bytes_view rest_;
  std::array<std::byte, longest_head + longest_label + longest_copied_body> front_{};
};

/// The lists of types that one stream has carried lately. Its two ends keep one each.
class type_places {
public:
  /// For the sender. 0 if the receiver lacks them.
  [[nodiscard]] std::size_t find(const value_types_ptr& types) {
    return last_ != 0 && places_[last_ - 1] == types ? last_ : search(types);
  }
  /// For the sender. Gives their place, which others may have had.
  std::size_t add(const value_types_ptr& types);

  /// For the receiver. Sets all but the handles and the sender. False if it has only learnt of types. Throws
  /// `comm::error`.
  bool read(bytes_view data, keyed_message& into);

private:
  std::size_t search(const value_types_ptr& types);
  void learn(std::size_t place, bytes_view names);

  /// By place, from 1.
  std::vector<value_types_ptr> places_;
  std::size_t last_ = 0;
  std::size_t added_ = 0;
};

}  // namespace comm::detail
