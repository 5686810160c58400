#include "actors/shards/record.hpp"

#include "libcomm/membership/log_entry.hpp"

namespace comm::detail {
namespace {

constexpr std::uint8_t has_state = 1;
constexpr std::uint8_t has_receipts = 2;

/// Nothing tells when a client has gone for good, so a key remembers only those that have changed it last.
constexpr std::size_t most_clients = 64;
constexpr std::size_t largest_kept_scratch = std::size_t{1} << 20;

}  // namespace

bytes record::encode(byte_writer& out) const {
  if (!state && receipts.empty()) return {};
  out.clear();
  out.put<std::uint8_t>((state ? has_state : 0) | (receipts.empty() ? 0 : has_receipts));
  if (!receipts.empty())
    put_list(out, receipts, [&](const receipt& each) {
      out.put(each.call);
      out.put<std::uint8_t>(each.is_from_client ? 1 : 0);
      out.put_block(each.answer);
    });
  if (state) out.put_raw(*state);
  return out.view().size() > largest_kept_scratch ? out.take() : bytes{out.view().begin(), out.view().end()};
}

record record::decode(bytes_view data) {
  record read;
  if (data.empty()) return read;
  byte_reader in{data};
  const auto flags = in.get<std::uint8_t>();
  if ((flags & has_receipts) != 0)
    get_list(in, [&] { read.receipts.push_back({in.get<call_id>(), in.get<std::uint8_t>() != 0, get_bytes(in)}); });
  if (!in.ok() || flags == 0 || flags > (has_state | has_receipts) || ((flags & has_state) == 0 && !in.rest().empty()))
    throw error{errc::protocol_error, "its record is damaged"};
  if ((flags & has_state) != 0) read.state.emplace(in.rest().begin(), in.rest().end());
  return read;
}

receipt* record::find(const call_id& call) {
  const auto found = std::ranges::find_if(receipts, [&](const receipt& each) {
    return each.call.caller == call.caller && each.call.number == call.number;
  });
  return found != receipts.end() ? &*found : nullptr;
}

bool record::is_stale(const call_id& call) const {
  return std::ranges::any_of(
      receipts, [&](const receipt& each) { return each.call.caller == call.caller && call.number < each.call.floor; });
}

void record::add(receipt fresh, const view& members) {
  std::vector<worker_id> clients;
  if (fresh.is_from_client) clients.push_back(fresh.call.caller);
  std::for_each(receipts.rbegin(), receipts.rend(), [&](const receipt& each) {
    if (each.is_from_client && clients.size() < most_clients && std::ranges::count(clients, each.call.caller) == 0)
      clients.push_back(each.call.caller);
  });
  std::erase_if(receipts, [&](const receipt& each) {
    if (each.call.caller == fresh.call.caller) return each.call.number < fresh.call.floor;
    if (each.is_from_client) return std::ranges::count(clients, each.call.caller) == 0;
    return std::ranges::count(members.members(), each.call.caller, &member_info::worker) == 0;
  });
  receipts.push_back(std::move(fresh));
}

// Tables

record_table::entry::entry(std::string_view label, bytes_view data)
    : memory_{new std::byte[label.size() + data.size()]},
      label_size_{static_cast<std::uint32_t>(label.size())},
      data_size_{static_cast<std::uint32_t>(data.size())} {
  copy_bytes(memory_.get(), bytes_of_text(label).data(), label.size());
  overwrite(data);
}

bool record_table::entry::overwrite(bytes_view data) const noexcept {
  if (data.size() != data_size_) return false;
  copy_bytes(memory_.get() + label_size_, data.data(), data.size());
  return true;
}

bytes_view record_table::find(std::string_view label) const {
  const auto found = entries_.find(label);
  return found != entries_.end() ? found->data() : bytes_view{};
}

void record_table::put(std::string_view label, bytes_view data) {
  if (const auto found = entries_.find(label); found != entries_.end()) {
    if (found->overwrite(data)) return;
    entries_.erase(found);
  }
  if (!data.empty()) entries_.emplace(label, data);
}

}  // namespace comm::detail
