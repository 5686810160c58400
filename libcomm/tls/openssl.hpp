// What every user of OpenSSL in libcomm needs.
#pragma once

#include <memory>
#include <string>

#include <comm/detail/bytes.hpp>

namespace comm::detail::tls {

/// Call it before any other function of OpenSSL. Throws `comm::error`.
void start_openssl();

/// The reason for OpenSSL's last failure on this thread. Empties the thread's error queue, which the program shares.
std::string take_openssl_error();

/// Throws `comm::error`, "cannot <action>: <OpenSSL's reason>", unless `succeeded`.
void require(bool succeeded, std::string_view action);

template <class T, auto Free>
using owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;

inline const unsigned char* octets(bytes_view data) noexcept {
  return reinterpret_cast<const unsigned char*>(data.data());
}

inline unsigned char* writable_octets(std::span<std::byte> data) noexcept {
  return reinterpret_cast<unsigned char*>(data.data());
}

}  // namespace comm::detail::tls
