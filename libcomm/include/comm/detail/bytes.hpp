// Writing and reading the plain values of libcomm's formats.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace comm::detail {

static_assert(std::endian::native == std::endian::little, "libcomm's wire format is little-endian");

using bytes = std::vector<std::byte>;
using bytes_view = std::span<const std::byte>;

template <class T>
concept plain = std::is_trivially_copyable_v<T>;

template <plain T>
bytes_view bytes_of(const T& value) noexcept {
  return {reinterpret_cast<const std::byte*>(&value), sizeof value};
}

inline bytes_view bytes_of_text(std::string_view text) noexcept {
  return std::as_bytes(std::span{text});
}

inline std::string text_of(bytes_view data) {
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

/// `memcpy` that allows empty ranges, and makes no call for the few bytes of a header or a number.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  if (size >= 8 && size <= 16) {
    std::memcpy(to, from, 8);
    std::memcpy(to + size - 8, from + size - 8, 8);
  } else if (size > 16 && size <= 32) {
    std::memcpy(to, from, 16);
    std::memcpy(to + size - 16, from + size - 16, 16);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

class byte_writer {
public:
  template <plain T>
  void put(const T& value) {
    put_raw(bytes_of(value));
  }
  void put_raw(bytes_view data) {
    if (data.size() > data_.size() - size_) data_.resize(2 * (size_ + data.size()));
    copy_bytes(data_.data() + size_, data.data(), data.size());
    size_ += data.size();
  }
  /// A 32-bit length, then the bytes.
  void put_block(bytes_view data) {
    put(static_cast<std::uint32_t>(data.size()));
    put_raw(data);
  }
  void put_text(std::string_view text) { put_block(bytes_of_text(text)); }

  [[nodiscard]] bytes_view view() const noexcept { return {data_.data(), size_}; }
  /// Keeps the memory.
  void clear() noexcept { size_ = 0; }
  bytes take() {
    data_.resize(size_);
    size_ = 0;
    return std::move(data_);
  }

private:
  bytes data_;
  std::size_t size_ = 0;
};

/// Reads untrusted bytes. A read past the end gives zeros or nothing, and turns `ok()` false for good.
class byte_reader {
public:
  explicit byte_reader(bytes_view data) noexcept : rest_{data} {}

  template <plain T>
  T get() noexcept {
    T value{};
    if (const auto raw = get_raw(sizeof value); !raw.empty()) std::memcpy(&value, raw.data(), sizeof value);
    return value;
  }
  bytes_view get_raw(std::size_t size) noexcept {
    if (size > rest_.size()) {
      fail();
      return {};
    }
    const auto taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }
  bytes_view get_block() noexcept { return get_raw(get<std::uint32_t>()); }
  std::string get_text() { return text_of(get_block()); }

  void fail() noexcept {
    ok_ = false;
    rest_ = {};
  }
  [[nodiscard]] bool ok() const noexcept { return ok_; }
  [[nodiscard]] bytes_view rest() const noexcept { return rest_; }

private:
  bytes_view rest_;
  bool ok_ = true;
};

}  // namespace comm::detail
