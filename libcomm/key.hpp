// The secrets by which peers prove that they belong.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include <comm/detail/bytes.hpp>

namespace comm::detail {

using secret_key = std::array<std::byte, 32>;
using proof = std::array<std::byte, 32>;

void fill_random(std::span<std::byte> target);

template <plain T>
T random_value() {
  T value{};
  fill_random(std::as_writable_bytes(std::span{&value, 1}));
  return value;
}

/// The key that a pass phrase stands for.
secret_key key_from_text(std::string_view text);

/// A keyed hash of `purpose` and `parts`. Proofs for different purposes never stand in for each other.
proof prove(const secret_key& key, std::string_view purpose, std::initializer_list<bytes_view> parts);

/// A number that anybody may see, and that is equal only for equal data.
std::uint64_t fingerprint_of(bytes_view data);

/// Compares in constant time.
bool same_proof(const proof& a, const proof& b) noexcept;

}  // namespace comm::detail
