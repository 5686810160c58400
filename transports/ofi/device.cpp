#include "transports/ofi/device.hpp"

#include <algorithm>

#include "libcomm/units.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::detail::ofi {
namespace {

using choices = std::vector<const fi_info*>;

std::string provider_of(const fi_info* info) {
  return info->fabric_attr->prov_name;
}

std::string device_of(const fi_info* info) {
  return info->domain_attr->name;
}

owned_info query(const std::string& provider) {
  const owned_info hints{::fi_allocinfo()};
  if (!hints) throw std::bad_alloc{};
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (!provider.empty()) hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  fi_info* found = nullptr;
  ::fi_getinfo(FI_VERSION(1, 11), nullptr, nullptr, 0, hints.get(), &found);
  return owned_info{found};
}

void keep_named_device(choices& all, const std::string& wanted) {
  std::vector<std::string> names;
  for (const auto* info : all)
    if (std::ranges::count(names, device_of(info)) == 0) names.push_back(device_of(info));
  // Some providers add a suffix to the NIC's name, as in "rdmap0s6-rdm".
  std::erase_if(
      all, [&](const fi_info* info) { return !(folded(device_of(info)) + "-").starts_with(folded(wanted) + "-"); });
  if (all.empty())
    throw error{errc::invalid_argument,
                "COMM_OFI_DEVICE=" + wanted + ": no such device; libfabric offers " + joined(names, ", ")};
}

/// A provider that runs over the kernel's sockets obeys the same limits as the tcp driver.
void keep_allowed_addresses(choices& all, const driver_context& context) {
  const bool is_named = !context.config.ofi_device.empty();
  const auto offered =
      context.single_host ? std::vector<tcp::ip_address>{} : tcp::interfaces{context.config.interfaces}.offered();
  std::erase_if(all, [&](const fi_info* info) {
    if (!is_software(info) || (info->addr_format != FI_SOCKADDR_IN && info->addr_format != FI_SOCKADDR_IN6))
      return false;
    const auto source = tcp::ip_address::from(static_cast<const sockaddr*>(info->src_addr));
    if (!source || source->is_link_local()) return true;
    if (is_named) return false;
    if (offered.empty()) return source->text() != "127.0.0.1" && source->text() != "::1";
    return std::ranges::count(offered, *source) == 0;
  });
  if (all.empty()) throw error{errc::unreachable, "libfabric offers no device with an address that may be used"};
}

/// Spreads a host's ranks over its NICs, but only over those on the best one's network, so that all reach each other.
const fi_info* pick(const choices& all, int local_rank) {
  choices nics;
  for (const auto* info : all)
    if (provider_of(info) == provider_of(all.front()) &&
        std::string_view{info->fabric_attr->name} == all.front()->fabric_attr->name &&
        std::ranges::count(nics, device_of(info), device_of) == 0)
      nics.push_back(info);
  return nics[static_cast<std::size_t>(local_rank) % nics.size()];
}

}  // namespace

bool is_software(const fi_info* info) {
  constexpr std::array<std::string_view, 6> software{"tcp", "net", "sockets", "udp", "shm", "sm2"};
  const std::string name = provider_of(info);
  return std::ranges::count(software, name.substr(0, name.find(';'))) != 0;
}

owned_info choose_device(const driver_context& context) {
  const settings& config = context.config;
  owned_info list = query(folded(config.ofi_provider));
  choices all;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next)
    if (!config.ofi_provider.empty() || !is_software(info)) all.push_back(info);
  if (all.empty() && config.ofi_provider.empty() && std::ranges::count(config.transports, "ofi") != 0) {
    list = query("tcp;ofi_rxm");
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) all.push_back(info);
  }
  if (all.empty() && config.ofi_provider.empty())
    throw error{errc::not_found, "libfabric finds no fabric hardware (COMM_OFI_PROVIDER can name a software provider)"};
  if (all.empty())
    throw error{errc::invalid_argument, "COMM_OFI_PROVIDER=" + config.ofi_provider +
                                            ": libfabric has no such provider with reliable messages and RMA here "
                                            "(fi_info -t FI_EP_RDM lists them)"};
  if (!config.ofi_device.empty()) keep_named_device(all, config.ofi_device);
  keep_allowed_addresses(all, context);
  owned_info chosen{::fi_dupinfo(pick(all, context.local_rank))};
  if (!chosen) throw std::bad_alloc{};
  chosen->tx_attr->op_flags = 0;  // only puts wait for delivery
  return chosen;
}

}  // namespace comm::detail::ofi
