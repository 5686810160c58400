#pragma once

#include <array>

#include <comm/detail/collective_call.hpp>

namespace comm::detail {

struct step {
  enum class action : std::uint8_t { send, receive, await_receives, await_all, copy, combine };

  action what;
  int rank = 0;
  std::size_t size = 0;
  std::byte* target = nullptr;
  const std::byte* source = nullptr;
  /// The right operand of a combine step. `source` is the left one.
  const std::byte* right = nullptr;
};

/// One rank's part in one collective: a sequence of steps, and their scratch memory. Sends and receives are
/// non-blocking. The await steps, and the end of the schedule, wait for earlier transfers. Messages between two ranks
/// match in order. Empty messages are sent too, because they prove that the sender made the same call.
class schedule {
public:
  void send(int to, const std::byte* data, std::size_t size) {
    steps_.push_back({step::action::send, to, size, nullptr, data});
  }
  void receive(int from, std::byte* into, std::size_t size) {
    steps_.push_back({step::action::receive, from, size, into});
  }
  void await_receives() { steps_.push_back({step::action::await_receives}); }
  void await_all() { steps_.push_back({step::action::await_all}); }
  void copy(std::byte* to, const std::byte* from, std::size_t size) {
    if (to != from && size != 0) steps_.push_back({step::action::copy, 0, size, to, from});
  }
  void combine(std::byte* result, const std::byte* left, const std::byte* right, std::size_t size) {
    if (size != 0) steps_.push_back({step::action::combine, 0, size, result, left, right});
  }

  /// Uninitialised, aligned for any element, and valid until `clear`. Throws `comm::error`.
  std::byte* scratch(std::size_t size);

  [[nodiscard]] std::span<const step> steps() const noexcept { return steps_; }
  /// Keeps the capacity for steps, so that a small collective does not allocate.
  void clear() noexcept;

private:
  alignas(strictest_alignment) std::array<std::byte, 2048> small_scratch_;
  std::size_t small_used_ = 0;
  std::vector<buffer> large_scratch_;
  std::vector<step> steps_;
};

/// How an array is cut into consecutive shares. Offsets and sizes count bytes.
class partition {
public:
  /// `total` elements in `parts` shares that differ by one element at most.
  partition(std::size_t total, int parts, std::size_t element_size) noexcept;
  /// The offsets are kept in `steps`' scratch memory.
  partition(std::span<const std::size_t> counts, std::size_t element_size, schedule& steps);

  /// The offset of share `index`. For the index after the last share, the total size.
  [[nodiscard]] std::size_t offset(int index) const noexcept {
    const auto at = static_cast<std::size_t>(index);
    return element_size_ * (starts_ != nullptr ? starts_[at] : at * least_ + (at < longer_ ? at : longer_));
  }
  [[nodiscard]] std::size_t size(int first, int last) const noexcept { return offset(last) - offset(first); }
  [[nodiscard]] std::size_t size(int index) const noexcept { return size(index, index + 1); }

private:
  std::size_t element_size_;
  std::size_t least_ = 0;
  std::size_t longer_ = 0;
  const std::size_t* starts_ = nullptr;
};

}  // namespace comm::detail
