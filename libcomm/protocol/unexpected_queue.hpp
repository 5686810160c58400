#pragma once

#include <list>
#include <map>

#include "libcomm/protocol/frames.hpp"
#include "libcomm/request_state.hpp"

namespace comm::detail {

/// A tagged message that no receive has taken.
struct unexpected_message {
  int peer;
  std::uint32_t context;
  std::uint64_t tag;
  std::size_t size;
  /// The credit that it holds.
  std::size_t cost;
  /// The payload, unless it is still with the sender.
  buffer data;
  bulk_ref ref;
  bool whole;
  /// See `peer_meter::arrived_tag`.
  std::uint64_t trace_number;
  /// Why its payload cannot be had.
  status lost;
  /// Its place in the order of arrival.
  std::uint64_t number = 0;
  /// A matched probe has set it aside, for that actor if it is not null.
  bool is_claimed = false;
  const void* claimant = nullptr;
  list_hook in_all;
  list_hook in_source;
};

/// A receive or a probe matches a message from its source with this context and tag.
inline bool matches(const request_state& request, std::uint32_t context, std::uint64_t tag) noexcept {
  return request.context == context && ((request.result.tag ^ tag) & request.mask) == 0;
}

/// Owns the unexpected messages, and finds the oldest that a receive matches. A receive that does not match one of the
/// first few gets an index for its mask, which is kept until the queue is empty.
class unexpected_queue {
public:
  using message = unexpected_message;
  using message_list = list_of<message, &message::in_source>;

  /// One peer's messages. It must be empty before it goes.
  struct share {
    message_list waiting;
    message_list claimed;

    [[nodiscard]] bool empty() const noexcept { return waiting.empty() && claimed.empty(); }
  };

  unexpected_queue() = default;
  unexpected_queue(const unexpected_queue&) = delete;
  unexpected_queue& operator=(const unexpected_queue&) = delete;
  ~unexpected_queue();

  /// Claimed messages do not count.
  [[nodiscard]] bool empty() const noexcept { return waiting_.empty(); }
  message& add(message arrival, share& of);
  /// Hides it from receives. Its number is the claim.
  void claim(message& waiting, share& of, const void* claimant);
  std::unique_ptr<message> take(message& known, share& of);

  /// These three give null if there is none. `of` is null for a receive from any source.
  [[nodiscard]] message* find(const request_state& request, share* of);
  [[nodiscard]] message* find_claimed(std::uint64_t number) const;
  [[nodiscard]] message* find_offer(int peer, std::uint64_t id) const;
  /// These two include claimed messages.
  [[nodiscard]] std::vector<message*> of_context(std::uint32_t context);
  [[nodiscard]] std::vector<message*> all();
  /// The claims of that actor, which no longer count as its.
  std::vector<std::uint64_t> disown_claims(const void* claimant);

private:
  using key = std::tuple<std::uint32_t, int, std::uint64_t, std::uint64_t>;

  struct index {
    std::uint64_t mask;
    bool ignores_source;
    std::map<key, message*> messages;

    [[nodiscard]] key key_of(const message& each) const noexcept {
      return {each.context, ignores_source ? any_source : each.peer, each.tag & mask, each.number};
    }
  };

  index& index_for(std::uint64_t mask, bool ignores_source);
  void stop_waiting(message& waiting, share& of);

  list_of<message, &message::in_all> waiting_;
  /// The last used comes first.
  std::list<index> indexes_;
  std::map<std::pair<int, std::uint64_t>, message*> offers_;
  std::map<std::uint64_t, message*> claims_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, message*> claims_by_context_;
  std::map<std::pair<std::uintptr_t, std::uint64_t>, message*> claims_by_claimant_;
  std::uint64_t last_number_ = 0;
};

}  // namespace comm::detail
