// A worker's libfabric objects, and the rules of the provider's registration modes.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <map>

#include "transports/ofi/device.hpp"

namespace comm::detail::ofi {

struct fid_closer {
  template <class Object>
  void operator()(Object* object) const noexcept {
    ::fi_close(&object->fid);
  }
};

template <class Object>
using owned = std::unique_ptr<Object, fid_closer>;

/// Each has an endpoint of its own, because providers answer a bad remote access by dropping the connection with
/// all that is on it. A transfer can be repeated; a frame cannot.
enum class lane : std::uint8_t { frames, memory };

/// What a peer needs to reach registered memory.
struct remote_place {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

struct registration {
  owned<fid_mr> region;
  void* local = nullptr;
  remote_place remote;
};

/// Registered memory that lasts as long as the fabric.
struct block {
  std::span<std::byte> memory;
  void* local = nullptr;
  remote_place remote;
};

/// A peer's endpoint. It leaves the address vector once no session and no operation holds it.
using destination = std::shared_ptr<const fi_addr_t>;

struct queue_entry {
  void* context = nullptr;
  std::size_t size = 0;
  /// A positive libfabric error, or 0.
  int failure = 0;
};

/// "cannot <action>: <libfabric's reason>"
status fabric_failure(std::string_view action, std::int64_t number);
/// A provider that lacks a descriptor reports some other error, or none. If few descriptors are left, this
/// gives an error that names the limit, and otherwise `failure`.
status check_descriptor_limit(const status& failure);

class fabric {
public:
  explicit fabric(const driver_context& context);
  fabric(const fabric&) = delete;
  fabric& operator=(const fabric&) = delete;
  ~fabric() { stop(); }

  [[nodiscard]] const fi_info& info() const noexcept { return *info_; }
  /// The endpoint to post on. Disarms the queue, so that the next poll reads it.
  fid_ep* use(lane which) noexcept {
    armed_ = false;
    return endpoint(which);
  }
  [[nodiscard]] bytes name(lane which) const;
  /// Empty if the provider refuses the name.
  destination add_peer(lane which, bytes_view peer_name);

  /// Whether a registration keeps its pages, whatever the process does with their addresses.
  [[nodiscard]] bool pins_pages() const noexcept { return needs(FI_MR_ALLOCATED); }
  /// Gives 0 or a negative libfabric error.
  int register_memory(std::span<std::byte> memory, std::uint64_t access, lane which, registration& result);
  /// Zeroed. Throws if it cannot be registered.
  block allocate(std::size_t size, std::uint64_t access, lane which);

  /// Makes progress, and gives the completions that it has put at the front of `room`.
  std::span<queue_entry> read(std::span<queue_entry> room);
  /// -1 if the provider has none.
  [[nodiscard]] int wait_fd() const noexcept { return wait_fd_; }
  /// True if `wait_fd` will show any new work.
  bool try_arm();
  [[nodiscard]] bool is_armed() const noexcept { return armed_; }
  void disarm() noexcept { armed_ = false; }

  /// Ends all operations. The provider uses no context and no buffer afterwards.
  void stop() noexcept;

private:
  [[nodiscard]] fid_ep* endpoint(lane which) const noexcept {
    return endpoints_[static_cast<std::size_t>(which)].get();
  }
  [[nodiscard]] bool needs(int mode) const noexcept { return (info_->domain_attr->mr_mode & mode) != 0; }
  void open_queue();
  owned<fid_ep> open_endpoint();

  owned_info info_;
  owned<fid_fabric> fabric_;
  owned<fid_domain> domain_;
  owned<fid_cq> queue_;
  owned<fid_av> addresses_;
  std::map<std::string, std::weak_ptr<const fi_addr_t>> destinations_;
  std::vector<std::unique_ptr<std::byte, decltype(&std::free)>> memory_;
  std::vector<registration> registrations_;
  std::array<owned<fid_ep>, 2> endpoints_;
  int wait_fd_ = -1;
  bool armed_ = false;
};

}  // namespace comm::detail::ofi
