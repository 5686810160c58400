// Tagged messages and one-sided memory: what a team and a worker both offer. See docs/tags-and-memory.md.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include <comm/detail/borrowing.hpp>
#include <comm/operation.hpp>

namespace comm {

/// In place of the sender in a receive or a probe.
inline constexpr int any_source = -1;

/// Pieces of memory that are sent as one message, or filled from one.
using gather_list = std::vector<std::span<const std::byte>>;
/// The same, to be filled.
using scatter_list = std::vector<std::span<std::byte>>;

class messenger;

namespace detail {

/// A list of pieces is the one range of spans that makes sense.
template <class T, class List>
concept misplaced_addresses =
    !free_of_addresses<typename value_in<T>::type> && !std::is_same_v<std::remove_cvref_t<T>, List>;

/// What remote atomics work on.
template <class T>
concept atomic_word = std::is_integral_v<T> && !std::is_const_v<T> && (sizeof(T) == 4 || sizeof(T) == 8);

enum class atomic_kind : std::uint8_t { none, add, swap, compare_swap };

struct atomic_update {
  atomic_kind kind = atomic_kind::none;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
};

/// In place of the size of an element: the message must fill the memory exactly.
inline constexpr std::uint32_t whole_variable = 0;

template <class List>
std::size_t total_size(const List& pieces) noexcept {
  std::size_t total = 0;
  for (const auto piece : pieces) total += piece.size();
  return total;
}

}  // namespace detail

/// Bytes to send: a buffer, which is owned; a single value, which is copied at once; or a contiguous range, which is
/// borrowed until completion.
class source_data {
public:
  source_data() noexcept = default;
  /// Keeps the buffer until completion.
  source_data(buffer owned) noexcept : bytes_{owned.view()}, owned_{std::move(owned)} {}
  /// Copies the value.
  template <detail::plain_value T>
  source_data(const T& value) {
    if constexpr (sizeof(T) <= detail::small_value::capacity)
      value_ = detail::small_value::of(value);
    else
      *this = buffer::copy_of(detail::elements_of(value));
  }
  /// Borrows the range.
  template <detail::borrowable_range Range>
  source_data(Range&& items) noexcept  // NOLINT(bugprone-forwarding-reference-overload): it takes only ranges
      : bytes_{std::as_bytes(detail::elements_of(items))}, container_{detail::container_of(items)} {}
  /// The pieces are copied at once.
  source_data(const gather_list& pieces);
  template <detail::misplaced_addresses<gather_list> Data>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it takes only addresses
  source_data(Data&&) = delete;  // comm: pointers, views and spans are no data; send what they point to

private:
  friend class messenger;
  friend struct detail::messenger_access;

  std::span<const std::byte> bytes_;
  buffer owned_;
  detail::small_value value_;
  detail::container_ref container_;
};

/// Memory to fill: a buffer, which comes back in the completion, or a variable, range or list borrowed until then.
class target_data {
public:
  /// Fills the buffer, and gives it back in the completion.
  target_data(buffer owned) : bytes_{owned.writable()}, owned_{std::move(owned)} {}
  /// Borrows the variable or the range.
  template <detail::borrowable Range>
  target_data(Range&& items) noexcept  // NOLINT(bugprone-forwarding-reference-overload): it takes only plain data
      : bytes_{std::as_writable_bytes(detail::elements_of(items))},
        container_{detail::container_of(items)},
        element_size_{std::ranges::range<Range> ? std::uint32_t{sizeof(detail::element_of<Range>)}
                                                : detail::whole_variable} {}
  /// Borrows the pieces, and fills them in order.
  target_data(scatter_list pieces) : target_data{buffer{detail::total_size(pieces)}} { pieces_ = std::move(pieces); }
  template <detail::misplaced_addresses<scatter_list> Data>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it takes only addresses
  target_data(Data&&) = delete;  // comm: pointers, views and spans are no data; send what they point to

private:
  friend class messenger;
  friend struct detail::messenger_access;

  std::span<std::byte> bytes_;
  buffer owned_;
  scatter_list pieces_;
  detail::container_ref container_;
  std::uint32_t element_size_ = 1;
};

/// Peers are ranks in a team, and the numbers that `connect` gave in a worker. Under `comm::run`, and in a job with
/// a thread of its own, any thread may call; otherwise one thread at a time.
///
/// Only `expose` may block. Any operation may end with `errc::invalid_argument` for a peer that does not exist,
/// `errc::peer_lost` or `errc::unreachable` for one that cannot answer, and `errc::closed` when the job or worker ends.
class messenger {
public:
  /// Done when the data may be reused. Messages from one sender match in the order sent. Fails with
  /// `errc::overloaded` if `COMM_BACKLOG_LIMIT` already waits for the peer.
  operation<sent> send(int to, std::uint64_t tag, source_data data = {}) const {
    if (!data.owned_.empty()) return operation<sent>{prepare_send(to, tag, std::move(data.owned_))};
    return operation<sent>{std::in_place, communicator_, data.bytes_, data.container_, data.value_, to, tag};
  }

  /// Fails with `errc::truncated`, and uses the message up, if it is longer than `into`; with `errc::mismatch` likewise
  /// if it is shorter than a single variable, or ends within an element of a range; and with `errc::overloaded` if
  /// unmatched messages have used up the sender's `COMM_TAG_BUDGET` for `COMM_STALL_TIMEOUT`. In a team, one from
  /// `any_source` fails when a member dies, unless it has `survive_deaths`.
  operation<received> recv(int from, std::uint64_t tag, target_data into) const {
    auto* state = prepare_recv(from, tag, into.bytes_, into.element_size_);
    if (!into.owned_.empty()) give(*state, std::move(into.owned_), std::move(into.pieces_));
    if (into.container_.place != nullptr) set_container(*state, into.container_);
    return operation<received>{state};
  }
  /// The completion holds the message, whatever its length; `errc::exhausted` if there is no memory for it.
  operation<received> recv(int from, std::uint64_t tag) const;

  /// Done when a matching message is there, which stays. With `timeout(0s)` it only looks.
  operation<probed> probe(int from, std::uint64_t tag) const;
  /// As `probe`, but no other receive can take the message.
  operation<probed> matched_probe(int from, std::uint64_t tag) const;
  /// Takes that message. Fails with `errc::invalid_argument` if it has been taken.
  operation<received> recv(claim message, target_data into) const;
  /// The completion holds the message.
  operation<received> recv(claim message) const;

  /// Lets peers reach `memory`, which must stay valid until `withdraw` is done or the worker ends. What an actor
  /// on the loop or the pool exposes is withdrawn when it ends. Throws `errc::invalid_argument` if constant memory is
  /// to be writable, and for a handler's local variable. Another thread than the loop's waits for the loop.
  template <detail::borrowable Range>
  [[nodiscard]] region expose(Range&& memory, permission mode = permission::read_only) const {
    constexpr bool is_const = std::is_const_v<typename decltype(detail::elements_of(memory))::element_type>;
    if (is_const && mode == permission::writable)
      throw error{errc::invalid_argument, "constant memory cannot be exposed as writable"};
    return expose_bytes(std::as_bytes(detail::elements_of(memory)), detail::container_of(memory), mode);
  }
  /// Done when no peer can write the memory any more. Later accesses fail with `errc::withdrawn`. After a timeout,
  /// call it again to go on waiting.
  operation<done> withdraw(const region& own) const;

  /// Done when the bytes have landed. Offsets count bytes. Accesses have no order unless a fence is between them.
  /// They fail with `errc::out_of_bounds`, `errc::withdrawn`, or `errc::refused` for a put to a read-only region.
  /// Within a host, an access to a region in a shared buffer is a plain store or load.
  operation<done> put(const region& target, std::size_t offset, source_data data) const {
    if (!data.owned_.empty()) return operation<done>{prepare_put(target, offset, std::move(data.owned_))};
    return operation<done>{std::in_place, communicator_, data.bytes_, data.container_,
                           data.value_,   target,        offset,      true};
  }
  /// As `put`, the other way. Done when `into` is filled.
  operation<done> get(const region& source, std::size_t offset, target_data into) const {
    if (!into.owned_.empty()) return operation<done>{prepare_get(source, offset, std::move(into), {})};
    return operation<done>{std::in_place,         communicator_, into.bytes_, into.container_,
                           detail::small_value{}, source,        offset,      false};
  }

  // Remote atomics, on a word of 4 or 8 bytes at an address that is a multiple of its size. Each gives the word's value
  // before the operation: in `previous`, which is borrowed until completion, or else in the completion's `data`. They
  // are atomic among each other, and with the owner's `std::atomic_ref`. They fail as a put does.

  /// Adds to the word, and leaves what it was in `previous`.
  template <detail::atomic_word T>
  operation<done> fetch_add(const region& target, std::size_t offset, std::type_identity_t<T> addend,
                            T& previous) const {
    return update<T>(target, offset, previous, detail::atomic_kind::add, addend);
  }
  /// The same, with that value in the completion's `data`.
  template <detail::atomic_word T>
  operation<done> fetch_add(const region& target, std::size_t offset, T addend) const {
    return update<T>(target, offset, buffer{sizeof(T)}, detail::atomic_kind::add, addend);
  }
  /// Writes the word, and leaves what it was in `previous`.
  template <detail::atomic_word T>
  operation<done> swap(const region& target, std::size_t offset, std::type_identity_t<T> desired, T& previous) const {
    return update<T>(target, offset, previous, detail::atomic_kind::swap, desired);
  }
  /// The same, with that value in the completion's `data`.
  template <detail::atomic_word T>
  operation<done> swap(const region& target, std::size_t offset, T desired) const {
    return update<T>(target, offset, buffer{sizeof(T)}, detail::atomic_kind::swap, desired);
  }
  /// Writes `desired` only if the word is `expected`. The operation succeeds either way.
  template <detail::atomic_word T>
  operation<done> compare_swap(const region& target, std::size_t offset, std::type_identity_t<T> expected,
                               std::type_identity_t<T> desired, T& previous) const {
    return update<T>(target, offset, previous, detail::atomic_kind::compare_swap, desired, expected);
  }
  /// The same, with the previous value in the completion's `data`.
  template <detail::atomic_word T>
  operation<done> compare_swap(const region& target, std::size_t offset, T expected, T desired) const {
    return update<T>(target, offset, buffer{sizeof(T)}, detail::atomic_kind::compare_swap, desired, expected);
  }

  /// Done when all earlier puts, gets and atomics to `peer` have ended.
  operation<done> flush(int peer) const;
  /// Later accesses to `peer` start only after the earlier ones have ended. Throws for a bad `peer`.
  void fence(int peer) const;

  /// The settings in force, which never change.
  [[nodiscard]] const settings& config() const;

protected:
  messenger() noexcept = default;
  /// For libcomm alone.
  explicit messenger(std::shared_ptr<const detail::communicator> peers) noexcept : communicator_{std::move(peers)} {}

  /// For libcomm alone.
  std::shared_ptr<const detail::communicator> communicator_;

private:
  friend struct detail::messenger_access;

  detail::request_state* prepare_send(int to, std::uint64_t tag, buffer data) const;
  // A span that travels in registers keeps the CPU from stalling behind the message before.
  detail::request_state* prepare_recv(int from, std::uint64_t tag, std::span<std::byte> into,
                                      std::uint32_t element_size) const;
  detail::request_state* prepare_put(const region& target, std::size_t offset, buffer data) const;
  detail::request_state* prepare_get(const region& source, std::size_t offset, target_data into,
                                     const detail::atomic_update& update) const;
  template <class T>
  operation<done> update(const region& target, std::size_t offset, target_data previous, detail::atomic_kind kind,
                         T operand, T expected = 0) const {
    const detail::atomic_update change{kind, static_cast<std::uint64_t>(operand), static_cast<std::uint64_t>(expected)};
    return operation<done>{prepare_get(target, offset, std::move(previous), change)};
  }
  static void give(detail::request_state& state, buffer owned, scatter_list pieces);
  static void set_container(detail::request_state& state, detail::container_ref container) noexcept;
  [[nodiscard]] region expose_bytes(std::span<const std::byte> memory, detail::container_ref container,
                                    permission mode) const;
};

}  // namespace comm
