#include "transports/ofi/providers.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace comm::detail::ofi {
namespace {

/// libfabric's OFI_MR_NOCACHE, which is in no public header. verbs' cache keeps a closed key alive and writable, and is
/// on if another library has started libfabric.
constexpr std::uint64_t bypass_cache = std::uint64_t{1} << 60;

constexpr provider_traits over_tcp(std::string_view name) {
  return {.name = name, .is_software = true, .has_sound_descriptor = true, .confirms_writes = true, .uses_ip = true};
}

/// In order of preference. The last stands for all others.
constexpr std::array<provider_traits, 13> known{{
    {.name = "efa", .is_default = true, .has_sound_descriptor = true, .confirms_writes = true},
    {.name = "cxi", .is_default = true, .has_sound_descriptor = true, .confirms_writes = true},
    {.name = "verbs;ofi_rxm",
     .is_default = true,
     .has_sound_descriptor = true,
     .uses_ip = true,
     .registration_flags = bypass_cache},
    over_tcp("tcp"),
    over_tcp("tcp;ofi_rxm"),
    {.name = "net", .is_software = true, .confirms_writes = true, .uses_ip = true},
    {.name = "net;ofi_rxm", .is_software = true, .confirms_writes = true, .uses_ip = true},
    {.name = "sockets", .is_software = true, .uses_ip = true},
    {.name = "udp;ofi_rxd", .is_software = true, .uses_ip = true},
    {.name = "shm", .is_software = true},
    {.name = "sm2", .is_software = true},
    {.name = "verbs;ofi_rxd", .registration_flags = bypass_cache},
    {},
}};

bool is_set(const char* variable) {
  return std::getenv(variable) != nullptr;
}

}  // namespace

std::size_t preference_for(std::string_view provider) {
  const auto* found = std::ranges::find(known.begin(), known.end() - 1, provider, &provider_traits::name);
  return static_cast<std::size_t>(found - known.begin());
}

const provider_traits& traits_of(std::string_view provider) {
  return known[preference_for(provider)];
}

std::vector<std::pair<const char*, const char*>> start_variables(const std::string& kernel_release) {
  // verbs' cache gives every key all rights, and patches the C library to see memory go. libcomm has its own.
  std::vector<std::pair<const char*, const char*>> wanted{{"FI_MR_CACHE_MAX_COUNT", "0"}};
  // Where fork is not safe by itself, EFA aborts a process that forks without this; and one that has both.
  if (!is_set("FI_EFA_USE_HUGE_PAGE")) {
    wanted.emplace_back("FI_EFA_FORK_SAFE", "1");
    // An older kernel lets a fork part the parent from the pages that the NIC uses.
    if (::strverscmp(kernel_release.c_str(), "5.13") < 0) {
      wanted.emplace_back("RDMAV_FORK_SAFE", "1");
      wanted.emplace_back("RDMAV_HUGEPAGES_SAFE", "1");
    }
  }
  std::erase_if(wanted, [](const auto& variable) { return is_set(variable.first); });
  return wanted;
}

}  // namespace comm::detail::ofi
