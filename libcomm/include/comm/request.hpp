// Operations that have started. See docs/tags-and-memory.md.
//
// An operation, a ticket or a request may be used by the threads that may use the team or worker that made it, and a
// request by one of them at a time. After that job or worker has ended, a request may only be read and destroyed.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include <comm/detail/result_value.hpp>

namespace comm {

class request;

namespace detail {

struct communicator;
struct request_state;
class dispatcher;
class operation_base;

/// The part of an operation that its `request` reads.
struct request_end {
  /// [ended] the loop releases, the holder of the `request` acquires: `result` is whole before it is read.
  std::atomic<bool> ended{false};
  /// `wait_any` has given it.
  bool was_reported = false;
  /// The most derived kind, so that a request of any kind can refer to it.
  received result;
};

std::size_t wait_for_any(std::span<request* const> requests);
inline void wait_for_outcome(request& one, status& first_failure);

}  // namespace detail

/// Names a started operation. It may outlive the operation. An empty one names none.
class ticket {
public:
  ticket() noexcept = default;

  /// Ends the operation with `errc::cancelled` if it has had no effect yet; otherwise it ends as it would have.
  /// A send that is already on offer learns which from its peer.
  void cancel() const;

private:
  friend struct detail::request_state;
  friend class detail::dispatcher;

  detail::dispatcher* home_ = nullptr;
  std::uint64_t serial_ = 0;
};

/// An operation to test or wait for, outside actors. Dropping one that has not ended stops it if it is a receive or a
/// probe, and lets a send go on with a copy. Any other runs on and still borrows its memory, unless an exception is
/// passing, which stops it.
class request {
public:
  /// An empty request: it is ready, and waiting for it throws `errc::invalid_argument`.
  request() noexcept = default;
  /// Leaves `other` empty.
  request(request&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
  /// Drops its own operation, as its end would, and takes the other's.
  request& operator=(request&& other) noexcept {
    request taken{std::move(other)};
    std::swap(state_, taken.state_);
    return *this;
  }
  ~request() {
    if (state_ != nullptr) release();
  }

  /// Whether it has ended. Makes no progress.
  [[nodiscard]] bool ready() const noexcept {
    return state_ == nullptr || state_->ended.load(std::memory_order_acquire);  // [ended]
  }
  /// Turns the loop once, if this thread may, and says whether it has ended.
  bool test();
  /// Waits for the end, and throws `comm::error` if it failed. The completion belongs to the request.
  completion& wait() & {
    result().outcome.check();
    return state_->result;
  }
  /// The same, by value.
  completion wait() && { return std::move(wait()); }
  /// Waits for the end, whatever it is. Like `wait`, it throws `errc::would_deadlock` inside a handler or a
  /// callback on the loop.
  completion& result() & {
    if (state_ == nullptr || !ready()) await();
    return state_->result;
  }
  /// The same, by value.
  completion result() && { return std::move(result()); }
  /// As `ticket::cancel`.
  void cancel() const;

protected:
  /// Once it has ended.
  [[nodiscard]] received& stored_result() const noexcept { return state_->result; }

private:
  friend class detail::operation_base;
  friend std::size_t detail::wait_for_any(std::span<request* const> requests);
  friend void detail::wait_for_outcome(request& one, status& first_failure);

  explicit request(detail::request_end* state) noexcept : state_{state} {}
  void await();
  void release() noexcept;

  detail::request_end* state_ = nullptr;
};

/// The request of an operation that gives a `T`. It moves into a plain `request`, so that all kinds can share a
/// container.
template <class T>
class request_for : public request {
public:
  request_for() noexcept = default;
  /// For libcomm alone.
  explicit request_for(request started) noexcept : request{std::move(started)} {}

  /// Waits for the end, and throws `comm::error` if it failed. The value belongs to the request.
  std::add_lvalue_reference_t<T> wait() & {
    [[maybe_unused]] const completion& end = request::wait();
    if constexpr (!std::is_void_v<T>) return detail::value_in_completion<T>(end);
  }
  /// The same, by value.
  T wait() && { return detail::take_result<T>(request::wait()); }
};

/// The same for a `done`, `sent`, `probed` or `received`.
template <detail::completion_kind Kind>
class request_for<Kind> : public request {
public:
  request_for() noexcept = default;
  /// For libcomm alone.
  explicit request_for(request started) noexcept : request{std::move(started)} {}
  /// Requests convert as their results do.
  template <std::derived_from<Kind> Other>
  request_for(request_for<Other>&& other) noexcept : request{std::move(other)} {}

  /// As `request::wait`.
  Kind& wait() & {
    request::wait();
    return stored_result();
  }
  /// The same, by value.
  Kind wait() && { return std::move(wait()); }
  /// As `request::result`.
  Kind& result() & {
    request::result();
    return stored_result();
  }
  /// The same, by value.
  Kind result() && { return std::move(result()); }
};

namespace detail {

template <class Range>
concept request_range = std::ranges::range<Range> && std::derived_from<std::ranges::range_value_t<Range>, request>;

void wait_and_keep_failure(request& one, status& first_failure);
/// Waits for the end. A failure goes to `first_failure`, unless that has one.
inline void wait_for_outcome(request& one, status& first_failure) {
  if (one.state_ == nullptr || !one.ready() || !one.state_->result.outcome.ok())
    wait_and_keep_failure(one, first_failure);
}

}  // namespace detail

/// Waits until all have ended, then throws the first failure, if there is one. An empty one counts as a failure.
template <detail::request_range Range = std::span<request>>
void wait_all(Range&& requests) {
  status failure;
  for (request& each : requests) detail::wait_for_outcome(each, failure);
  failure.check();
}
/// The same for requests of any kinds.
template <std::derived_from<request>... Requests>
void wait_all(Requests&... requests) {
  status failure;
  (detail::wait_for_outcome(requests, failure), ...);
  failure.check();
}

/// Waits until one has ended, well or not, and gives its index; the others run on. It gives each request once, and no
/// empty one. When none is left it gives their number. Throws `errc::invalid_argument` if it would have to wait for
/// more than one job or worker.
template <detail::request_range Range = std::span<request>>
std::size_t wait_any(Range&& requests) {
  std::vector<request*> all;
  for (request& each : requests) all.push_back(&each);
  return detail::wait_for_any(all);
}
/// The same for requests of any kinds.
template <std::derived_from<request>... Requests>
std::size_t wait_any(Requests&... requests) {
  return detail::wait_for_any(std::array<request*, sizeof...(Requests)>{&requests...});
}

}  // namespace comm

// `std::array both{receive.start(), send.start()}` holds plain requests. The standard's own guide refuses mixed types,
// and it does not provide for adding one, so this is only for the library that it is tested with.
#ifdef __GLIBCXX__
namespace std {
template <derived_from<comm::request> First, derived_from<comm::request>... Rest>
requires(!(is_same_v<First, Rest> && ...)) array(First, Rest...)
->array<comm::request, 1 + sizeof...(Rest)>;
}  // namespace std
#endif
