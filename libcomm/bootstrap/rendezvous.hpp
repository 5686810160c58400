// A start with no launcher: rank 0 listens, and the others connect. In the handshake each gives its rank and size. Then
// come the records and the table, as with comm-run. They hold the job's key, so they are always encrypted.
// Once the job runs, a member listens, and answers each caller with a `running_job`.
#pragma once

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/bootstrap/rendezvous_address.hpp"

namespace comm::detail {

struct rendezvous_config {
  rendezvous_address address;
  secret_key key;
  int rank;
  /// 0 for a process that can only join a running job.
  int size;
  duration limit;
  bool encryption = true;
  duration handshake_timeout = limit;
};

/// The two start a founder, or a rank that joins late if they find the job running. All three throw `comm::error`.
std::unique_ptr<bootstrap> start_rendezvous_server(rendezvous_config config);
std::unique_ptr<bootstrap> start_rendezvous_client(rendezvous_config config);
/// Fails with `size_problem` unless a running job answers soon.
std::unique_ptr<bootstrap> join_without_size(const rendezvous_config& config, const status& size_problem);

}  // namespace comm::detail
