#include "libcomm/protocol/region_table.hpp"

#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/protocol/one_sided.hpp"

namespace comm::detail {
namespace {

/// A peer stops writing once it sees that its link is closed. It has long done so when this many more were cut off.
constexpr std::size_t most_cut_off_writers = 1024;

}  // namespace

void region_table::add_driver(std::uint16_t tag, std::unique_ptr<memory_registrar> registrar) {
  const bool is_new = registrars_.emplace(tag, std::move(registrar)).second;
  // A new driver whose name has the tag of another must be given another name.
  COMM_ASSERT(is_new);
  drivers_.push_back(tag);
}

region region_table::expose(std::uint64_t number, bytes_view memory, permission mode,
                            std::shared_ptr<const void> lender) {
  exposed& made =
      regions_[number] = {for_reading(memory), messenger_access::make_region(self_, number, memory.size(), mode)};
  if (lender) lent_.emplace(reinterpret_cast<std::uintptr_t>(lender.get()), number);
  made.lender = std::move(lender);
  if (memory.empty()) return made.handle;
  made.mapping = segment_exposure::of(memory);
  if (made.mapping) messenger_access::set_mapping(made.handle, made.mapping->key());
  const access allowed = mode == permission::writable ? access::writable : access::read_only;
  for (const std::uint16_t driver : drivers_)
    if (const auto key = registrars_[driver]->expose(made.memory, allowed)) {
      made.keys.push_back({driver, *key});
      messenger_access::add_key(made.handle, driver, *key);
    }
  return made.handle;
}

// Withdrawing

void region_table::shut(exposed& region) {
  if (!std::exchange(*region.open, false)) return;
  region.mapping.reset();
  for (const auto& [driver, key] : region.keys) registrars_[driver]->withdraw(key);
}

void region_table::begin_withdrawal(std::uint64_t number, exposed& region) {
  if (!*region.open) return;
  shut(region);
  port_.list_accessors([this, number](const std::vector<int>& peers) { ask_accessors(number, peers); });
}

void region_table::withdraw(request_state& request) {
  const std::uint64_t number = messenger_access::number_of(request.extra->remote);
  const auto found = regions_.find(number);
  // A withdrawal that has timed out can be taken up again, also if it has come to its end since.
  if (found == regions_.end() && messenger_access::owner_of(request.extra->remote) == self_ &&
      overdue_.erase(number) != 0)
    return finish(request);
  if (found == regions_.end() || found->second.handle != request.extra->remote ||
      (!*found->second.open && overdue_.erase(number) == 0))
    return finish(request, {errc::invalid_argument, "this worker has no such region, or has withdrawn it already"});
  begin_withdrawal(number, found->second);
  // A reader checks after copying, so only writers need to be waited for.
  if (found->second.handle.writable())
    found->second.withdrawal = &request;
  else
    finish(request);
}

void region_table::recall(const void* lender, const recall_token& token) {
  const auto key = reinterpret_cast<std::uintptr_t>(lender);
  for (auto at = lent_.lower_bound({key, 0}); at != lent_.end() && at->first == key; ++at) {
    exposed& region = regions_.at(at->second);
    if (region.handle.writable()) region.recall = token;
    begin_withdrawal(at->second, region);
  }
}

void region_table::ask_accessors(std::uint64_t number, const std::vector<int>& peers) {
  const auto found = regions_.find(number);
  if (found == regions_.end()) return;
  if (peers.empty()) return release(number);
  found->second.awaited.insert(peers.begin(), peers.end());
  for (const int peer : peers) {
    accessors_[peer].owed.insert(number);
    port_.send(peer, {.kind = frame_kind::quiesce, .id = number}, {});
  }
}

void region_table::stop_awaiting(std::uint64_t number, int peer) {
  auto& awaited = regions_.at(number).awaited;
  awaited.erase(peer);
  if (awaited.empty()) release(number);
}

void region_table::release(std::uint64_t number) {
  const auto found = regions_.find(number);
  if (found == regions_.end()) return;
  if (is_being_written(found->second)) return port_.run_after(writer_check_interval, [=, this] { release(number); });
  const auto gone = regions_.extract(found);
  while (!cut_off_.empty() && (regions_.empty() || cut_off_.front().last_region < regions_.begin()->first))
    cut_off_.pop_front();
  lent_.erase({reinterpret_cast<std::uintptr_t>(gone.mapped().lender.get()), number});
  for (const auto& [driver, key] : gone.mapped().keys) registrars_[driver]->release(key);
  if (gone.mapped().withdrawal != nullptr) finish(*gone.mapped().withdrawal);
}

void region_table::expire(request_state& request) {
  const std::uint64_t number = messenger_access::number_of(request.extra->remote);
  exposed& region = regions_.at(number);
  region.withdrawal = nullptr;
  overdue_.insert(number);
  const std::string writer = region.awaited.empty() ? "peers" : port_.name_of(*region.awaited.begin());
  finish(request,
         interruption(request, errc::timed_out, "waiting for " + writer + ", which may still write the region"));
}

// Peers

void region_table::on_control(int peer, const control_head& head, bytes_view body) {
  if (head.kind == frame_kind::read || head.kind == frame_kind::write || head.kind == frame_kind::update)
    return serve(peer, head, byte_reader{body});
  const auto found = accessors_.find(peer);
  if (found == accessors_.end()) return;
  if (head.kind == frame_kind::accessed)
    found->second.writes.erase(head.id);
  else if (found->second.owed.erase(head.id) != 0)
    stop_awaiting(head.id, peer);
}

void region_table::serve(int peer, const control_head& head, byte_reader rest) {
  const auto answer = [&](errc code) {
    port_.send(peer, {.kind = frame_kind::accessed, .code = code, .id = head.id}, {});
  };
  const auto found = regions_.find(read_head<std::uint64_t>(rest));
  if (found == regions_.end() || !*found->second.open) return answer(errc::withdrawn);
  const exposed& region = found->second;
  if (head.size == 0 || head.offset > region.memory.size() || head.size > region.memory.size() - head.offset)
    return answer(errc::out_of_bounds);
  const auto part = region.memory.subspan(head.offset, head.size);
  if (head.kind == frame_kind::update)
    return region.handle.writable() ? serve_update(peer, head, part, rest) : answer(errc::refused);
  for (const auto& [driver, key] : region.keys)
    if (driver == head.small) port_.send(peer, {.kind = frame_kind::region_key, .id = found->first}, bytes_of(key));
  if (head.kind == frame_kind::read)
    return port_.send_stream(peer, {frame_kind::read_chunk, head.id, part, 0, region.open});
  if (!region.handle.writable()) return answer(errc::refused);
  auto& writes = accessors_[peer].writes;
  if (writes.size() >= access_initiator::window) malformed("more puts at once than it may");
  writes[head.id] = {part, region.open};
}

void region_table::serve_update(int peer, const control_head& head, std::span<std::byte> word, byte_reader operands) {
  if (head.small == 0 || head.small > static_cast<std::uint32_t>(atomic_kind::compare_swap) ||
      (word.size() != 4 && word.size() != 8))
    malformed("an atomic of no known kind");
  const auto [operand, expected] = read_head<std::array<std::uint64_t, 2>>(operands);
  const auto previous = apply_update({static_cast<atomic_kind>(head.small), operand, expected}, word);
  const errc code = previous ? errc::ok : errc::invalid_argument;
  port_.send(peer, {.kind = frame_kind::accessed, .code = code, .id = head.id, .offset = previous.value_or(0)}, {});
}

void region_table::on_chunk(int peer, const chunk_head& head, bytes_view data) {
  auto& writes = accessors_[peer].writes;
  const auto at = writes.find(head.id);
  if (at == writes.end()) return;
  auto& [rest, open] = at->second;
  if (data.size() > rest.size()) malformed("a put that is longer than it said");
  if (*open) {
    copy_bytes(rest.data(), data.data(), data.size());
    rest = rest.subspan(data.size());
    if (!rest.empty()) return;
  }
  port_.send(peer, {.kind = frame_kind::accessed, .code = *open ? errc::ok : errc::withdrawn, .id = head.id}, {});
  writes.erase(at);
}

void region_table::on_peer_lost(int peer) {
  if (const auto gone = accessors_.extract(peer))
    for (const std::uint64_t number : gone.mapped().owed) stop_awaiting(number, peer);
}

void region_table::on_writer_cut_off(std::uint16_t driver, std::shared_ptr<memory_registrar> probe) {
  if (regions_.empty()) return;
  if (cut_off_.size() == most_cut_off_writers) cut_off_.pop_front();
  cut_off_.push_back({driver, std::move(probe), regions_.rbegin()->first});
}

bool region_table::is_being_written(const exposed& region) const {
  if (!region.handle.writable()) return false;
  for (const auto& writer : cut_off_)
    for (const auto& [driver, key] : region.keys)
      if (driver == writer.driver && writer.probe->is_writing(key)) return true;
  return false;
}

// The end

bool region_table::withdraw_all() {
  accessors_.clear();
  for (auto& [number, region] : regions_) shut(region);
  return std::ranges::any_of(regions_, [](const auto& each) { return each.second.handle.writable(); });
}

bool region_table::is_being_written() const {
  return std::ranges::any_of(regions_, [this](const auto& each) { return is_being_written(each.second); });
}

void region_table::close(const status& reason) {
  lent_.clear();
  cut_off_.clear();
  for (auto& [number, region] : std::exchange(regions_, {}))
    if (region.withdrawal != nullptr) finish(*region.withdrawal, reason);
  registrars_.clear();
  drivers_.clear();
}

}  // namespace comm::detail
