#include "transports/tcp/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <charconv>

#include "libcomm/units.hpp"

namespace comm::detail::tcp {
namespace {

/// The mapped form of an IPv4 mask starts with 80 zero bits, which count as part of the prefix.
int prefix_of(const ip_address& address, const sockaddr* netmask) {
  int prefix = address.is_v4() ? 80 : 0;
  for (const auto octet : ip_address::from(netmask).value_or(ip_address{}).octets) prefix += std::popcount(octet);
  return prefix;
}

}  // namespace

std::optional<subnet> subnet::parse(const std::string& text) {
  const auto slash = text.find('/');
  const auto base = ip_address::parse(text.substr(0, slash));
  if (!base) return std::nullopt;
  if (slash == std::string::npos) return subnet{*base};
  const int width = base->is_v4() ? 32 : 128;
  const char* end = text.data() + text.size();
  int prefix = -1;
  if (std::from_chars(text.data() + slash + 1, end, prefix).ptr != end || prefix < 0 || prefix > width)
    return std::nullopt;
  return subnet{*base, prefix + 128 - width};
}

bool subnet::contains(const ip_address& address) const noexcept {
  for (std::size_t i = 0; i < base.octets.size(); ++i) {
    const int free_bits = 8 - std::clamp(prefix - 8 * static_cast<int>(i), 0, 8);
    if (base.octets[i] >> free_bits != address.octets[i] >> free_bits) return false;
  }
  return base.is_v4() == address.is_v4();
}

interfaces::interfaces(const std::vector<std::string>& wanted) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) system_failure("list the network interfaces").check();
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list{first, ::freeifaddrs};
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    const auto address = ip_address::from(item->ifa_addr);
    if (!address || address->is_link_local() || (item->ifa_flags & IFF_UP) == 0) continue;
    entries_.push_back(
        {item->ifa_name, {*address, prefix_of(*address, item->ifa_netmask)}, (item->ifa_flags & IFF_LOOPBACK) != 0});
  }
  if (!wanted.empty()) restrict_to(wanted);
}

void interfaces::restrict_to(const std::vector<std::string>& wanted) {
  const std::string setting = "COMM_INTERFACES=" + joined(wanted, ",") + ": ";
  restricted_ = true;
  for (auto& e : entries_) e.allowed = false;
  for (const auto& item : wanted) {
    const auto net = subnet::parse(folded(item));
    if (!net && item.find('/') != std::string::npos)
      throw error{errc::invalid_argument, setting + "'" + item + "' is not a subnet such as 10.1.0.0/16 or fd00::/8"};
    for (auto& e : entries_) e.allowed |= net ? net->contains(e.net.base) : folded(e.name) == folded(item);
  }
  if (std::ranges::any_of(entries_, &entry::allowed)) return;
  std::vector<std::string> present;
  present.reserve(entries_.size());
  for (const auto& e : entries_) present.push_back(e.name + " " + e.net.base.text());
  throw error{errc::invalid_argument, setting + "no interface matches; this host has " + joined(present, ", ")};
}

std::vector<ip_address> interfaces::offered() const {
  std::vector<ip_address> result;
  for (const auto& e : entries_)
    if (e.allowed && !e.loopback && std::ranges::count(result, e.net.base) == 0) result.push_back(e.net.base);
  return result;
}

subnet interfaces::subnet_of(const ip_address& own) const {
  const auto found = std::ranges::find(entries_, own, [](const entry& e) { return e.net.base; });
  return found != entries_.end() ? found->net : subnet{own};
}

bool interfaces::is_in_own_subnet(const ip_address& address) const {
  return std::ranges::any_of(entries_, [&](const entry& e) { return e.net.contains(address); });
}

std::vector<ip_port> interfaces::candidates(std::vector<ip_port> theirs) const {
  std::erase_if(theirs, [&](const ip_port& target) {
    // An address that both hosts have, such as a container bridge's, leads back here.
    if (std::ranges::any_of(entries_, [&](const entry& e) { return e.net.base == target.address; })) return true;
    if (!restricted_) return false;
    const auto source = source_for(target);
    if (!source) return errno != EMFILE && errno != ENFILE;  // dialling will name the limit
    return std::ranges::none_of(entries_, [&](const entry& e) { return e.allowed && e.net.base == *source; });
  });
  std::stable_partition(theirs.begin(), theirs.end(),
                        [&](const ip_port& target) { return is_in_own_subnet(target.address); });
  return theirs;
}

}  // namespace comm::detail::tcp
