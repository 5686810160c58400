// Stands between the ofi driver and the real tcp;ofi_rxm provider, which asks for nothing, and demands and does what
// the providers of real NICs do. The linker routes the driver's fi_version, fi_getinfo and fi_fabric here.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace comm::test {

/// A provider that the layer lists in place of the real one, with the same devices. Some names bring their behaviour:
///
/// verbs;ofi_rxm  A write lands only when a read follows it on its endpoint. Unless a registration bypasses the cache,
///                its key can write, and outlives it.
/// psm3           The wait descriptor never fires.
/// efa            In the fabric efa-direct, a send of more than 8 KiB fails.
struct pretended_provider {
  std::string name;
  std::string fabric = "IB-0xfe80000000000000";
  /// Link speeds by device.
  std::map<std::string, std::size_t> speeds;
};

struct strict_rules {
  /// In the order of fi_getinfo.
  std::vector<pretended_provider> providers;
  /// What fi_version gives. With 0 it is at least 1.18, so that the driver makes no allowance for older tcp providers.
  std::uint32_t version = 0;
  int mr_mode = 0;
  std::size_t key_size = 8;
  /// Overwrites each operation's context, as FI_CONTEXT2 allows.
  bool uses_context = false;
  bool has_wait_fd = true;
  /// If not, fi_trywait gives FI_ENOSYS, as in the ucx provider.
  bool has_trywait = true;
  /// Hands out each batch of completions backwards.
  bool reorders = false;
  /// Answers every n-th operation with FI_EAGAIN; 0 for none.
  unsigned refuses_every = 0;
  /// What every send or every RMA gives instead of starting; 0 for nothing.
  int send_error = 0;
  int rma_error = 0;
  /// Fails registrations of at least this size; 0 for none.
  std::size_t registration_limit = 0;
  /// Sees each message on its way, and may change it or make it shorter.
  std::function<void(std::span<std::byte>&)> on_message;
};

struct strict_findings {
  std::vector<std::string> violations;
  /// The local memory of each RMA, in the order of posting.
  std::vector<std::span<const std::byte>> rma_buffers;
  std::size_t registrations = 0;
  std::size_t endpoints_opened = 0;
  std::size_t open_objects = 0;
  std::uint32_t version_asked_for = 0;
};

/// The rules may be changed while nodes exist, from `has_trywait` on.
struct strict_layer {
  strict_rules rules;
  strict_findings findings;

  /// libfabric's function tables leave no way to pass it along.
  static strict_layer& instance();
  /// How many keys reach that byte with all of those rights.
  static std::size_t keys_for(const void* place, std::uint64_t rights = 0);
  /// A variable as the process's first fi_getinfo saw it; empty if it was not set.
  static std::string variable_at_start(const std::string& name);
};

}  // namespace comm::test
