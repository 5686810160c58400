#include "transports/ofi/fabric.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "libcomm/os/exhaustion.hpp"

namespace comm::detail::ofi {

status fabric_failure(std::string_view action, std::int64_t number) {
  const int code = static_cast<int>(std::abs(number));
  if (code == FI_EMFILE) return system_failure(action, EMFILE);
  const std::string text = "cannot " + std::string{action} + ": " + ::fi_strerror(code);
  if (code == FI_ENOMEM) return {errc::exhausted, text + " (ulimit -l limits the memory that a NIC may use)"};
  return {errc::system, text};
}

status check_descriptor_limit(const status& failure) {
  std::array<descriptor, 8> probes;
  for (auto& each : probes)
    if (!(each = reserve_descriptor())) return system_failure("use the fabric");
  return failure;
}

void check(int result, std::string_view action) {
  if (result != 0) check_descriptor_limit(fabric_failure(action, result)).check();
}

fabric::fabric(const driver_context& context)
    : info_{choose_device(context)}, provider_{traits_of(info_->fabric_attr->prov_name)} {
  fabric_ =
      opened<fid_fabric>("open the fabric", [&](auto out) { return ::fi_fabric(info_->fabric_attr, out, nullptr); });
  domain_ = opened<fid_domain>("open the fabric device",
                               [&](auto out) { return ::fi_domain(fabric_.get(), info_.get(), out, nullptr); });
  fi_av_attr table{.type = info_->domain_attr->av_type};
  addresses_ = opened<fid_av>("open an address vector",
                              [&](auto out) { return ::fi_av_open(domain_.get(), &table, out, nullptr); });
}

destination fabric::add_peer(bytes_view peer_name, bytes_view own_name) {
  // The provider reads as many bytes as its format implies, or up to a zero.
  if (info_->addr_format != FI_ADDR_STR && peer_name.size() != own_name.size()) return {};
  const std::string key = text_of(peer_name);
  if (const auto known = destinations_.find(key); known != destinations_.end()) return known->second.lock();
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  if (::fi_av_insert(addresses_.get(), key.c_str(), 1, &address, 0, nullptr) != 1) return {};
  destination added{new fi_addr_t{address}, [this, key](fi_addr_t* entry) {
                      const std::unique_ptr<fi_addr_t> last{entry};
                      ::fi_av_remove(addresses_.get(), entry, 1, 0);
                      destinations_.erase(key);
                    }};
  destinations_[key] = added;
  return added;
}

int fabric::register_memory(std::span<std::byte> memory, std::uint64_t access, fid_ep* user, registration& result) {
  // Where the key is ours to choose it is random, since nothing else protects the memory.
  const std::size_t key_bits = 8 * std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
  fid_mr* region = nullptr;
  int outcome = -FI_ENOKEY;
  for (int tries = 0; tries < 8 && outcome == -FI_ENOKEY; ++tries) {
    const std::uint64_t key = needs(FI_MR_PROV_KEY) ? 0 : random_value<std::uint64_t>() >> (64 - key_bits);
    outcome = ::fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, provider_.registration_flags,
                          &region, nullptr);
  }
  if (outcome != 0) return outcome;
  owned<fid_mr> made{region};
  if (binds_regions()) {
    outcome = ::fi_mr_bind(region, &user->fid, 0);
    if (outcome == 0) outcome = ::fi_mr_enable(region);
    if (outcome != 0) return outcome;
  }
  const std::uint64_t address = needs(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0;
  result = {std::move(made), memory, ::fi_mr_desc(region), {address, ::fi_mr_key(region)}};
  return 0;
}

}  // namespace comm::detail::ofi
