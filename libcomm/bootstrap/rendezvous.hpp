// A start with no launcher: rank 0 listens, and the others connect. In the handshake each gives its rank and size. Then
// come the records and the table, as with comm-run. They hold the job's key, so they are always encrypted.
#pragma once

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/bootstrap/rendezvous_address.hpp"

namespace comm::detail {

struct rendezvous_config {
  rendezvous_address address;
  secret_key key;
  int rank;
  int size;
  duration limit;
  bool encryption = true;
  duration handshake_timeout = limit;
};

/// The request in the handshake. The reply is empty.
struct rendezvous_claim {
  std::int32_t rank;
  std::int32_t size;
};

std::unique_ptr<bootstrap> start_rendezvous_server(rendezvous_config config);
std::unique_ptr<bootstrap> start_rendezvous_client(rendezvous_config config);

}  // namespace comm::detail
