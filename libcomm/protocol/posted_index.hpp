#pragma once

#include <map>

#include "libcomm/request_state.hpp"

namespace comm::detail {

/// Posted receives by what they match. Receives come here only when messages pass them by, since a list is faster
/// while they match in order. A lookup costs one search for each mask in use.
class posted_index {
public:
  /// The request's key is its place in the order of posting.
  void add(request_state& request);
  void remove(request_state& request) { requests_.erase(key_of(request)); }
  [[nodiscard]] bool empty() const noexcept { return requests_.empty(); }

  /// The oldest that names `source`, which may be `any_source`, and matches. Null if none does.
  [[nodiscard]] request_state* find(int source, std::uint32_t context, std::uint64_t tag) const;
  [[nodiscard]] bool has_any_for(int source) const;
  void collect(int source, std::vector<request_state*>& into) const;

private:
  struct key {
    int source;
    std::uint64_t mask;
    std::uint32_t context;
    std::uint64_t tag;
    std::uint64_t order;

    friend auto operator<=>(const key&, const key&) = default;
  };

  static key key_of(const request_state& request) noexcept {
    return {request.peer, request.mask, request.context, request.result.tag & request.mask, request.key};
  }

  std::map<key, request_state*> requests_;
};

}  // namespace comm::detail
