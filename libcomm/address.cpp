#include "libcomm/address.hpp"

#include <algorithm>

#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

constexpr std::uint32_t address_magic = 0x6d6d6f63;  // "comm"
constexpr std::uint64_t least_budget = 4096;
constexpr std::uint64_t largest_budget = std::uint64_t{1} << 40;
constexpr std::size_t longest_address = std::size_t{64} << 10;

}  // namespace

status wire_mismatch(std::uint32_t theirs) {
  return {errc::version_mismatch, "the peer speaks wire version " + std::to_string(theirs) + " and this program " +
                                      std::to_string(wire_version) + " (build both with the same libcomm)"};
}

const worker_address::part* worker_address::find(std::string_view driver) const noexcept {
  const auto found = std::find_if(parts.begin(), parts.end(), [&](const part& p) { return p.driver == driver; });
  return found == parts.end() ? nullptr : &*found;
}

bytes worker_address::encode() const {
  byte_writer out;
  out.put(address_magic);
  out.put(wire_version);
  for (const std::uint64_t number : {id, host, tag_budget, mail_budget}) out.put(number);
  out.put<std::uint8_t>(guest_key ? 1 : 0);
  if (guest_key) out.put(*guest_key);
  out.put(static_cast<std::uint8_t>(parts.size()));
  for (const auto& p : parts) {
    out.put_text(p.driver);
    out.put<std::int64_t>(p.latency.count());
    out.put_block(p.data);
  }
  return out.take();
}

worker_address worker_address::decode(bytes_view data) {
  byte_reader in{data};
  if (in.get<std::uint32_t>() != address_magic) throw error{errc::invalid_argument, "this is not a worker's address"};
  if (const auto version = in.get<std::uint32_t>(); in.ok() && version != wire_version) wire_mismatch(version).check();
  if (data.size() > longest_address) throw error{errc::invalid_argument, "the worker's address is over 64 KiB long"};
  worker_address result;
  for (auto* number : {&result.id, &result.host, &result.tag_budget, &result.mail_budget})
    *number = in.get<std::uint64_t>();
  if (in.get<std::uint8_t>() != 0) result.guest_key = in.get<secret_key>();
  result.parts.resize(in.get<std::uint8_t>());
  for (auto& p : result.parts) {
    p.driver = in.get_text();
    p.latency = duration{std::clamp<std::int64_t>(in.get<std::int64_t>(), 0, std::int64_t{1} << 60)};
    const auto block = in.get_block();
    p.data.assign(block.begin(), block.end());
  }
  if (!in.ok() || !in.rest().empty() || result.id == 0 ||
      std::min(result.tag_budget, result.mail_budget) < least_budget ||
      std::max(result.tag_budget, result.mail_budget) > largest_budget)
    throw error{errc::invalid_argument, "the worker's address is damaged or cut short"};
  return result;
}

identity identity::make(const secret_key& job_key) {
  return {random_value<worker_id>() | 1U, host_id(), job_key};
}

secret_key identity::guest_key_of(worker_id member) const {
  return prove(job_key, "guest key", {bytes_of(member)});
}

}  // namespace comm::detail
