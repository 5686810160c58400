// Stands between the ofi driver and the real tcp;ofi_rxm provider, which asks for nothing, and demands what the
// providers of real NICs do. The linker routes the driver's fi_getinfo and fi_fabric here.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace comm::test {

struct strict_rules {
  int mr_mode = 0;
  std::size_t key_size = 8;
  /// Overwrites each operation's context, as FI_CONTEXT2 allows.
  bool uses_context = false;
  bool has_wait_fd = true;
  /// Hands out each batch of completions backwards.
  bool reorders = false;
  /// Answers every n-th operation with FI_EAGAIN; 0 for none.
  unsigned refuses_every = 0;
  /// Fails registrations of at least this size; 0 for none.
  std::size_t registration_limit = 0;
  /// Changes the first byte of every message.
  bool spoils_messages = false;
};

struct strict_findings {
  std::vector<std::string> violations;
  std::size_t rma_operations = 0;
  std::size_t open_objects = 0;
};

/// The rules may be changed while nodes exist, except for the first four.
struct strict_layer {
  strict_rules rules;
  strict_findings findings;

  /// libfabric's function tables leave no way to pass it along.
  static strict_layer& instance();
};

}  // namespace comm::test
