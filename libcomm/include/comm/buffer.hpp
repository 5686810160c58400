#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include <comm/detail/plain_data.hpp>

namespace comm {

/// Where a buffer's bytes live.
enum class memory_kind : std::uint8_t {
  heap,
  mmap,
  transparent_huge_pages,
  huge_pages,
  shared,  ///< passes to a rank on the same host without a copy
};

/// Contiguous elements that may travel as their bytes: trivially copyable, and no pointers, views or spans.
template <class R>
concept plain_range = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
    detail::plain_data<std::ranges::range_value_t<R>>;

namespace detail {

/// The memory behind one or more buffers.
class storage {
public:
  explicit storage(memory_kind kind = memory_kind::heap) noexcept : kind_{kind} {}
  storage(const storage&) = delete;
  storage& operator=(const storage&) = delete;
  virtual ~storage() = default;

  [[nodiscard]] memory_kind kind() const noexcept { return kind_; }
  [[nodiscard]] virtual bool has_one_holder() const noexcept { return holders_.load(std::memory_order_acquire) == 1; }
  void hold() noexcept { holders_.fetch_add(1, std::memory_order_relaxed); }
  void drop() noexcept;

private:
  /// [let go] a holder releases as it drops; whoever finds itself alone acquires before it writes or frees.
  std::atomic<std::size_t> holders_{1};
  memory_kind kind_;
};

template <class Container>
struct adopted_storage final : storage {
  explicit adopted_storage(Container&& from) : items{std::move(from)} {}
  Container items;
};

struct buffer_access;

}  // namespace detail

/// Owned bytes. A copy shares them, and they are read-only while shared: `writable` then copies first.
/// Copies may be used on different threads. Allocation throws `comm::error`.
class buffer {
public:
  buffer() noexcept = default;
  /// Uninitialised, from the heap; large ones are recycled through a bounded pool.
  explicit buffer(std::size_t size);
  /// Uninitialised, by the first of `methods` that works.
  buffer(std::size_t size, std::span<const memory_kind> methods);
  /// The same, for a list in braces.
  buffer(std::size_t size, std::initializer_list<memory_kind> methods)
      : buffer{size, std::span{methods.begin(), methods.size()}} {}

  /// Takes over a vector, a string or the like without copying its elements.
  template <plain_range Container>
  requires(!std::ranges::borrowed_range<Container>) static buffer adopt(Container&& items) {
    auto* owner = new detail::adopted_storage<Container>{std::forward<Container>(items)};
    return buffer{owner, std::as_writable_bytes(std::span{owner->items})};
  }
  /// A buffer on the heap with the same bytes.
  template <plain_range Range>
  static buffer copy_of(const Range& items) {
    return copy_bytes(std::as_bytes(std::span{items}));
  }

  /// Shares the bytes.
  buffer(const buffer& other) noexcept : owner_{other.owner_}, bytes_{other.bytes_} {
    if (owner_ != nullptr) owner_->hold();
  }
  /// Leaves `other` empty.
  buffer(buffer&& other) noexcept
      : owner_{std::exchange(other.owner_, nullptr)}, bytes_{std::exchange(other.bytes_, {})} {}
  /// Shares or takes the other's bytes.
  buffer& operator=(buffer other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~buffer() {
    if (owner_ != nullptr) owner_->drop();
  }

  /// The first byte.
  [[nodiscard]] const std::byte* data() const noexcept { return bytes_.data(); }
  /// In bytes.
  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size(); }
  /// Whether it has no bytes.
  [[nodiscard]] bool empty() const noexcept { return bytes_.empty(); }
  /// Where its memory is from.
  [[nodiscard]] memory_kind kind() const noexcept { return owner_ != nullptr ? owner_->kind() : memory_kind::heap; }

  /// The whole elements in it. Views last until this buffer is destroyed, assigned to or made `writable`.
  template <class T = std::byte>
  [[nodiscard]] std::span<const T> view() const noexcept {
    return {reinterpret_cast<const T*>(data()), size() / sizeof(T)};
  }
  /// The bytes as characters.
  [[nodiscard]] std::string_view text() const noexcept { return {reinterpret_cast<const char*>(data()), size()}; }
  /// Makes this the only holder of its bytes, by a copy if there is another, in this process or elsewhere.
  template <class T = std::byte>
  [[nodiscard]] std::span<T> writable() {
    if (owner_ != nullptr && !owner_->has_one_holder()) unshare();
    return {reinterpret_cast<T*>(bytes_.data()), size() / sizeof(T)};
  }
  /// Shares a part. Throws `errc::out_of_bounds`.
  [[nodiscard]] buffer slice(std::size_t offset, std::size_t size) const;

  friend bool operator==(const buffer& a, const buffer& b) noexcept { return a.text() == b.text(); }

private:
  friend struct detail::buffer_access;

  buffer(detail::storage* owner, std::span<std::byte> bytes) noexcept : owner_{owner}, bytes_{bytes} {}
  static buffer copy_bytes(std::span<const std::byte> from);
  void unshare();

  detail::storage* owner_ = nullptr;
  std::span<std::byte> bytes_;
};

struct detail::buffer_access {
  /// Adopts the initial reference of `owner`.
  static buffer make(storage* owner, std::span<std::byte> memory) noexcept { return {owner, memory}; }
  static storage* owner(const buffer& data) noexcept { return data.owner_; }
};

}  // namespace comm
