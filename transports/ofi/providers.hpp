// What libcomm knows about libfabric's providers, beyond what they report.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace comm::detail::ofi {

/// The defaults are what is safe to assume of a provider that is not known.
struct provider_traits {
  std::string_view name;
  /// It may be chosen without being named.
  bool is_default = false;
  /// It works without a NIC of its own.
  bool is_software = false;
  /// Its wait descriptor shows all new work. Those of psm2 and psm3 never fire under manual progress.
  bool has_sound_descriptor = false;
  /// It honours FI_DELIVERY_COMPLETE. Otherwise only a read behind a write shows that the write has landed.
  bool confirms_writes = false;
  /// Its addresses are those of IP interfaces.
  bool uses_ip = false;
  std::uint64_t registration_flags = 0;
};

const provider_traits& traits_of(std::string_view provider);
/// The lowest is preferred.
std::size_t preference_for(std::string_view provider);

/// The variables that libfabric should find when it starts under that kernel, as "NAME" and "VALUE". It has no other
/// way to take these options. What the user has set is left out.
std::vector<std::pair<const char*, const char*>> start_variables(const std::string& kernel_release);

}  // namespace comm::detail::ofi
