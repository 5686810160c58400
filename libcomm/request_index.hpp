#pragma once

#include <map>
#include <unordered_map>

#include "libcomm/request_state.hpp"

namespace comm::detail {

/// The unfinished requests that may have to be found again: by ticket, or by the actor that posted them. Most end
/// before anyone asks, so they only join a list, and the first lookup moves them into the maps.
class request_index {
public:
  /// Harmless for one that is in already.
  void add(request_state& request) noexcept {
    if (request.tracked != request_state::tracking::none) return;
    request.tracked = request_state::tracking::listed;
    listed_.push_back(request);
  }
  void remove(request_state& request) noexcept {
    if (request.tracked == request_state::tracking::listed)
      listed_.erase(list::s_iterator_to(request));
    else if (request.tracked == request_state::tracking::indexed)
      remove_indexed(request);
    request.tracked = request_state::tracking::none;
  }

  /// Null if it has finished.
  [[nodiscard]] request_state* find(std::uint64_t serial);
  /// These two give serials, because ending one request may end others.
  [[nodiscard]] std::vector<std::uint64_t> owned_by(const void* owner);
  [[nodiscard]] std::vector<std::uint64_t> all();

private:
  using list = list_of<request_state, &request_state::index_hook>;
  /// The owner, and the order of indexing, which unlike a serial is the same in each run of a simulation.
  using owner_key = std::pair<std::uintptr_t, std::uint64_t>;

  struct entry {
    request_state* request;
    owner_key place;
  };

  void index_listed();
  void remove_indexed(request_state& request) noexcept;

  list listed_;
  std::unordered_map<std::uint64_t, entry> by_serial_;
  std::map<owner_key, std::uint64_t> by_owner_;
  std::uint64_t indexed_ = 0;
};

}  // namespace comm::detail
