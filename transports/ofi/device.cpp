#include "transports/ofi/device.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <mutex>

#include "libcomm/units.hpp"
#include "transports/ofi/providers.hpp"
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

std::optional<tcp::ip_address> ip_address_of(const fi_info* info) {
  if (info->addr_format != FI_SOCKADDR_IN && info->addr_format != FI_SOCKADDR_IN6) return std::nullopt;
  return tcp::ip_address::from(static_cast<const sockaddr*>(info->src_addr));
}

std::size_t speed_of(const fi_info* info) {
  return info->nic != nullptr && info->nic->link_attr != nullptr ? info->nic->link_attr->speed : 0;
}

/// Each once.
std::string listed(const choices& all, std::string (*describe)(const fi_info*)) {
  std::vector<std::string> names;
  for (const auto* info : all)
    if (std::ranges::count(names, describe(info)) == 0) names.push_back(describe(info));
  return joined(names, ", ");
}

owned_info query(const std::string& provider, const settings& config) {
  const owned_info hints{::fi_allocinfo()};
  if (!hints) throw std::bad_alloc{};
  hints->caps = config.encryption ? FI_MSG : FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (!provider.empty()) hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  // Providers keep old defaults for an old version: before 1.18, EFA may switch RDMA off or abort.
  const auto version = std::min<std::uint32_t>(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), ::fi_version());
  fi_info* found = nullptr;
  ::fi_getinfo(version, nullptr, nullptr, 0, hints.get(), &found);
  return owned_info{found};
}

/// The process's first query starts libfabric. The program and its children do not keep the variables for that.
owned_info query_with_start_variables(const std::string& provider, const settings& config) {
  static std::once_flag started;
  std::optional<owned_info> found;
  std::call_once(started, [&] {
    utsname system{};
    ::uname(&system);
    const auto variables = start_variables(system.release);
    for (const auto& [name, value] : variables) ::setenv(name, value, 0);
    found = query(provider, config);
    for (const auto& [name, value] : variables) ::unsetenv(name);
  });
  return found ? std::move(*found) : query(provider, config);
}

choices usable_in(const owned_info& list) {
  choices all;
  // efa-direct reports the limit of its RMA as max_msg_size, but sends only one packet.
  for (const fi_info* info = list.get(); info != nullptr; info = info->next)
    if (std::string_view{info->fabric_attr->name} != "efa-direct") all.push_back(info);
  return all;
}

void keep_named_device(choices& all, const std::string& wanted) {
  const std::string offered = listed(all, device_of);
  // Some providers add a suffix to the NIC's name, as in "rdmap0s6-rdm".
  std::erase_if(
      all, [&](const fi_info* info) { return !(folded(device_of(info)) + "-").starts_with(folded(wanted) + "-"); });
  if (all.empty())
    throw error{errc::invalid_argument, "COMM_OFI_DEVICE=" + wanted + ": no such device; libfabric offers " + offered};
}

/// A provider that connects by IP address obeys the same limits as the tcp driver.
void keep_allowed_addresses(choices& all, const driver_context& context) {
  const std::string devices = listed(all, device_of);
  const auto& wanted = context.config.interfaces;
  const auto offered = context.single_host ? std::vector<tcp::ip_address>{} : tcp::interfaces{wanted}.offered();
  std::erase_if(all, [&](const fi_info* info) {
    const provider_traits& provider = traits_of(provider_of(info));
    if (!provider.uses_ip) return false;
    const auto source = ip_address_of(info);
    if (!source || source->is_link_local()) return true;
    if (!context.config.ofi_device.empty() || (context.single_host && !provider.is_software)) return false;
    if (offered.empty()) return source->text() != "127.0.0.1" && source->text() != "::1";
    return std::ranges::count(offered, *source) == 0;
  });
  if (!all.empty()) return;
  const bool is_limited = !wanted.empty() && !context.single_host && context.config.ofi_device.empty();
  throw error{errc::unreachable, "no fabric device (" + devices + ") has an IP address" +
                                     (is_limited ? " within COMM_INTERFACES=" + joined(wanted, ",") : "")};
}

/// Spreads a host's ranks over its NICs, but only over those on the best one's network, so that all reach each other.
const fi_info* pick(const choices& all, int local_rank) {
  const fi_info* best = *std::ranges::min_element(all, {}, [](const fi_info* info) {
    return std::pair{preference_for(provider_of(info)), SIZE_MAX - speed_of(info)};
  });
  // verbs gives one name to all InfiniBand subnets that keep the default prefix, and to RoCE.
  const auto best_address = ip_address_of(best);
  const auto network =
      best_address ? tcp::interfaces{std::vector<std::string>{}}.subnet_of(*best_address) : tcp::subnet{};
  const auto is_with_best = [&](const fi_info* info) {
    if (provider_of(info) != provider_of(best)) return false;
    const auto address = ip_address_of(info);
    return best_address ? address && network.contains(*address)
                        : std::string_view{info->fabric_attr->name} == best->fabric_attr->name;
  };
  choices nics;
  for (const auto* info : all)
    if (is_with_best(info) && std::ranges::count(nics, device_of(info), device_of) == 0) nics.push_back(info);
  return nics[static_cast<std::size_t>(local_rank) % nics.size()];
}

}  // namespace

bool is_asked_for(const settings& config) {
  return !config.ofi_provider.empty() || !config.transports.empty();
}

owned_info choose_device(const driver_context& context) {
  const settings& config = context.config;
  owned_info list = query_with_start_variables(folded(config.ofi_provider), config);
  choices all = usable_in(list);
  if (all.empty() && !config.ofi_provider.empty())
    throw error{errc::invalid_argument, "COMM_OFI_PROVIDER=" + config.ofi_provider +
                                            ": libfabric has no such provider with reliable messages and RMA here "
                                            "(fi_info -t FI_EP_RDM lists them)"};
  if (config.ofi_provider.empty())
    std::erase_if(all, [](const fi_info* info) { return !traits_of(provider_of(info)).is_default; });
  if (all.empty() && is_asked_for(config)) all = usable_in(list = query("tcp;ofi_rxm", config));
  if (all.empty())
    throw error{errc::not_found,
                "libfabric finds no efa, cxi or verbs device (COMM_OFI_PROVIDER can name another provider)"};
  if (!config.ofi_device.empty()) keep_named_device(all, config.ofi_device);
  keep_allowed_addresses(all, context);
  owned_info chosen{::fi_dupinfo(pick(all, context.local_rank))};
  if (!chosen) throw std::bad_alloc{};
  chosen->tx_attr->op_flags = 0;  // only puts wait for delivery
  return chosen;
}

}  // namespace comm::detail::ofi
