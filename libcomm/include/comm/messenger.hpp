// Tagged messages and one-sided memory: what a team and a worker both offer.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include <comm/request.hpp>

namespace comm {

inline constexpr int any_source = -1;

class messenger;

namespace detail {

struct scope;
struct messenger_access;

/// A span, a string view, or a container that is no temporary.
template <class R>
concept borrowable = plain_range<R> && std::ranges::borrowed_range<R>;

template <class R, class List>
concept borrowable_unless = borrowable<R> && !std::is_same_v<std::remove_cvref_t<R>, List>;

template <class List>
std::size_t total_size(const List& pieces) noexcept {
  std::size_t total = 0;
  for (const auto piece : pieces) total += piece.size();
  return total;
}

}  // namespace detail

/// Pieces of memory that are sent as one message, or filled from one.
using gather_list = std::vector<std::span<const std::byte>>;
using scatter_list = std::vector<std::span<std::byte>>;

/// Bytes to send: a buffer, which is owned, or any contiguous range, which is borrowed until completion.
class source_data {
public:
  source_data() noexcept = default;
  source_data(buffer owned) noexcept : bytes_{owned.view()}, owned_{std::move(owned)} {}
  template <detail::borrowable_unless<gather_list> Range>
  source_data(Range&& items) noexcept  // NOLINT(bugprone-forwarding-reference-overload): it takes only ranges
      : bytes_{std::as_bytes(std::span{items})} {}
  /// The pieces are copied at once.
  source_data(const gather_list& pieces);

private:
  friend class messenger;
  friend struct detail::messenger_access;

  std::span<const std::byte> bytes_;
  buffer owned_;
};

/// Memory to fill: a buffer, which comes back in the completion, or a range or list borrowed until then.
class target_data {
public:
  target_data(buffer owned) : bytes_{owned.writable()}, owned_{std::move(owned)} {}
  template <detail::borrowable_unless<scatter_list> Range>
  target_data(Range&& items) noexcept  // NOLINT(bugprone-forwarding-reference-overload): it takes only ranges
      : bytes_{std::as_writable_bytes(std::span{items})} {}
  target_data(scatter_list pieces) : target_data{buffer{detail::total_size(pieces)}} { pieces_ = std::move(pieces); }

private:
  friend class messenger;
  friend struct detail::messenger_access;

  std::span<std::byte> bytes_;
  buffer owned_;
  scatter_list pieces_;
};

enum class permission : std::uint8_t { read_only, writable };

/// The handle of exposed memory. It is plain bytes: send it in any message, to any peer.
class region {
public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool writable() const noexcept { return writable_ != 0; }

  friend bool operator==(const region&, const region&) = default;

private:
  friend struct detail::messenger_access;

  std::uint64_t owner_ = 0;
  std::uint64_t number_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t writable_ = 0;
  std::array<std::array<std::uint64_t, 4>, 2> keys_{};
};

/// Peers are ranks in a team, and the numbers that `connect` gave in a worker. Under `comm::run`, and in a job with
/// a thread of its own, any thread may call; otherwise one thread at a time.
class messenger {
public:
  /// Done when the data may be reused. Messages from one sender match in the order sent.
  operation<sent> send(int to, std::uint64_t tag, source_data data = {}) const {
    auto* state = prepare_send(to, tag, data.bytes_);
    if (!data.owned_.empty()) give(*state, std::move(data.owned_));
    return operation<sent>{state};
  }

  /// Fails with `errc::truncated`, and uses the message up, if it is longer than `into`.
  operation<received> recv(int from, std::uint64_t tag, target_data into) const {
    auto* state = prepare_recv(from, tag, into.bytes_);
    if (!into.owned_.empty()) give(*state, std::move(into.owned_), std::move(into.pieces_));
    return operation<received>{state};
  }
  /// The completion holds the message, whatever its length.
  operation<received> recv(int from, std::uint64_t tag) const;

  /// Done when a matching message is there, which stays. With `timeout(0s)` it only looks.
  operation<probed> probe(int from, std::uint64_t tag) const;
  /// As `probe`, but no other receive can take the message.
  operation<probed> matched_probe(int from, std::uint64_t tag) const;
  operation<received> recv(claim message, target_data into) const;
  operation<received> recv(claim message) const;

  /// Lets peers reach `memory`, which must stay valid until `withdraw` is done or the worker ends.
  template <detail::borrowable Range>
  [[nodiscard]] region expose(Range&& memory, permission mode = permission::read_only) const {
    constexpr bool is_const = std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>;
    if (is_const && mode == permission::writable)
      throw error{errc::invalid_argument, "constant memory cannot be exposed as writable"};
    return expose_bytes(std::as_bytes(std::span{memory}), mode);
  }
  /// Done when no peer can write the memory any more. Later accesses fail with `errc::withdrawn`.
  operation<done> withdraw(const region& own) const;

  /// Done when the bytes have landed. Offsets count bytes. Accesses have no order unless a fence is between them.
  operation<done> put(const region& target, std::size_t offset, source_data data) const;
  operation<done> get(const region& source, std::size_t offset, target_data into) const;
  /// Done when all earlier puts and gets to `peer` have ended.
  operation<done> flush(int peer) const;
  /// Later puts and gets to `peer` start only after the earlier ones have ended.
  void fence(int peer) const;

  [[nodiscard]] const settings& config() const noexcept;

protected:
  messenger() noexcept = default;
  explicit messenger(const detail::scope* peers) noexcept : scope_{peers} {}

  const detail::scope* scope_ = nullptr;

private:
  friend struct detail::messenger_access;

  // A span that travels in registers keeps the CPU from stalling behind the message before.
  detail::request_state* prepare_send(int to, std::uint64_t tag, std::span<const std::byte> data) const;
  detail::request_state* prepare_recv(int from, std::uint64_t tag, std::span<std::byte> into) const;
  static void give(detail::request_state& state, buffer owned, scatter_list pieces = {});
  [[nodiscard]] region expose_bytes(std::span<const std::byte> memory, permission mode) const;
};

}  // namespace comm
