#include "libcomm/request_index.hpp"

namespace comm::detail {

void request_index::index_listed() {
  listed_.clear_and_dispose([this](request_state* request) {
    const owner_key place{reinterpret_cast<std::uintptr_t>(request->owner), ++indexed_};
    request->tracked = request_state::tracking::indexed;
    by_serial_.emplace(request->serial, entry{request, place});
    if (request->owner != nullptr) by_owner_.emplace(place, request->serial);
  });
}

void request_index::remove_indexed(request_state& request) noexcept {
  by_owner_.erase(by_serial_.extract(request.serial).mapped().place);
}

request_state* request_index::find(std::uint64_t serial) {
  index_listed();
  const auto found = by_serial_.find(serial);
  return found != by_serial_.end() ? found->second.request : nullptr;
}

std::vector<std::uint64_t> request_index::owned_by(const void* owner) {
  index_listed();
  const auto address = reinterpret_cast<std::uintptr_t>(owner);
  std::vector<std::uint64_t> serials;
  for (auto at = by_owner_.lower_bound({address, 0}); at != by_owner_.end() && at->first.first == address; ++at)
    serials.push_back(at->second);
  return serials;
}

std::vector<std::uint64_t> request_index::all() {
  index_listed();
  std::map<std::uint64_t, std::uint64_t> in_order;
  for (const auto& [serial, each] : by_serial_) in_order.emplace(each.place.second, serial);
  std::vector<std::uint64_t> serials;
  serials.reserve(in_order.size());
  for (const auto& [order, serial] : in_order) serials.push_back(serial);
  return serials;
}

}  // namespace comm::detail
