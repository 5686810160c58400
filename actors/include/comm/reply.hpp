// The answer to a request that a task has awaited.
#pragma once

#include <caf/message.hpp>
#include <tuple>

#include <comm/compat.hpp>

namespace comm {

/// Thrown when the answer is an error, also CAF's for a timeout or for a receiver that has ended. Its code and its
/// text are those of `comm::to_status`.
class reply_error : public error {
public:
  /// For an answer that is this error.
  explicit reply_error(caf::error reason) : reply_error{to_status(reason), reason} {}

  /// As it was sent.
  [[nodiscard]] const caf::error& reason() const noexcept { return reason_; }

private:
  reply_error(const comm::status& failure, caf::error& reason)
      : error{failure.code(), failure.message(), failure.rank()}, reason_{std::move(reason)} {}

  caf::error reason_;
};

/// What an actor without a typed interface has answered. It converts to the value in it: `int n = co_await ...`.
class reply {
public:
  /// For an answer with these values.
  explicit reply(caf::message content) noexcept : content_{std::move(content)} {}

  /// One value, a tuple of several, or nothing. Throws `errc::mismatch` if the answer has other types.
  template <class... Values>
  auto as() && {
    if constexpr (sizeof...(Values) == 0 || (std::is_void_v<Values> || ...)) {
      if (!content_.empty()) refuse();
    } else {
      if (!content_.match_elements<Values...>()) refuse();
      return take<Values...>(std::index_sequence_for<Values...>{});
    }
  }
  /// The same, with copies.
  template <class... Values>
  [[nodiscard]] auto as() const& {
    return reply{content_}.as<Values...>();
  }

  /// As `as<T>()`.
  template <class T>
  requires(!std::is_pointer_v<T> && !std::is_same_v<T, reply>) operator T() const& { return as<T>(); }
  /// As `as<T>()`, which moves the value.
  template <class T>
  requires(!std::is_pointer_v<T> && !std::is_same_v<T, reply>) operator T() && { return std::move(*this).as<T>(); }

  /// The answer as it came.
  [[nodiscard]] const caf::message& content() const noexcept { return content_; }

private:
  template <class... Values, std::size_t... Places>
  auto take(std::index_sequence<Places...> /*places*/) {
    if constexpr (sizeof...(Values) == 1)
      return std::move(content_.get_mutable_as<Values...>(0));
    else
      return std::tuple<Values...>{std::move(content_.get_mutable_as<Values>(Places))...};
  }
  [[noreturn]] void refuse() const;

  caf::message content_;
};

}  // namespace comm
