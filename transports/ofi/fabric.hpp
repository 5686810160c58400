// A worker's domain and address vector, and the rules of the provider's registration modes.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <map>

#include "transports/ofi/device.hpp"
#include "transports/ofi/providers.hpp"

namespace comm::detail::ofi {

struct fid_closer {
  template <class Object>
  void operator()(Object* object) const noexcept {
    ::fi_close(&object->fid);
  }
};

template <class Object>
using owned = std::unique_ptr<Object, fid_closer>;

/// "cannot <action>: <libfabric's reason>"
status fabric_failure(std::string_view action, std::int64_t number);
/// A provider that lacks a descriptor reports some other error, or none. If few descriptors are left, this
/// gives an error that names the limit, and otherwise `failure`.
status check_descriptor_limit(const status& failure);
/// Throws unless `result` is 0.
void check(int result, std::string_view action);

/// Owns what `open` writes to its argument.
template <class Object, class Open>
owned<Object> opened(std::string_view action, Open open) {
  Object* object = nullptr;
  check(open(&object), action);
  return owned<Object>{object};
}

/// What a peer needs to reach registered memory.
struct remote_place {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

struct registration {
  owned<fid_mr> region;
  std::span<std::byte> memory;
  void* local = nullptr;
  remote_place remote;

  [[nodiscard]] remote_place place_of(const std::byte* inside) const noexcept {
    return {remote.address + static_cast<std::uint64_t>(inside - memory.data()), remote.key};
  }
};

/// A peer's endpoint. It leaves the address vector once no session and no operation holds it.
using destination = std::shared_ptr<const fi_addr_t>;

class fabric {
public:
  explicit fabric(const driver_context& context);
  fabric(const fabric&) = delete;
  fabric& operator=(const fabric&) = delete;

  [[nodiscard]] fi_info& info() const noexcept { return *info_; }
  [[nodiscard]] const provider_traits& provider() const noexcept { return provider_; }
  [[nodiscard]] fid_fabric* handle() const noexcept { return fabric_.get(); }
  [[nodiscard]] fid_domain* domain() const noexcept { return domain_.get(); }
  [[nodiscard]] fid_av* addresses() const noexcept { return addresses_.get(); }
  /// Empty if the provider refuses the name, or if that has another form than `own_name`.
  destination add_peer(bytes_view peer_name, bytes_view own_name);

  /// Whether a registration keeps its pages, whatever the process does with their addresses.
  [[nodiscard]] bool pins_pages() const noexcept { return needs(FI_MR_ALLOCATED); }
  [[nodiscard]] bool registers_local_buffers() const noexcept { return needs(FI_MR_LOCAL); }
  /// Such a region serves one endpoint, and keeps it from closing.
  [[nodiscard]] bool binds_regions() const noexcept { return needs(FI_MR_ENDPOINT); }
  /// Before libfabric 1.18, the tcp provider crashes if an endpoint closes in the middle of a read.
  [[nodiscard]] bool can_cut_off_reads() const noexcept {
    return provider_.name != "tcp;ofi_rxm" || ::fi_version() >= FI_VERSION(1, 18);
  }
  /// Gives 0 or a negative libfabric error.
  int register_memory(std::span<std::byte> memory, std::uint64_t access, fid_ep* user, registration& result);

private:
  [[nodiscard]] bool needs(int mode) const noexcept { return (info_->domain_attr->mr_mode & mode) != 0; }

  owned_info info_;
  const provider_traits& provider_;
  owned<fid_fabric> fabric_;
  owned<fid_domain> domain_;
  owned<fid_av> addresses_;
  std::map<std::string, std::weak_ptr<const fi_addr_t>> destinations_;
};

}  // namespace comm::detail::ofi
