// A start with no launcher: rank 0 listens, and the others connect.
//
//   rank 0: challenge   a nonce
//   other:  response    a nonce of its own, its rank and size, and a proof of all that under the key
//   rank 0: welcome     its proof of the same; or `outsider` if the key differs
//
// Then come the records and the table, as with comm-run.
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
};

struct rendezvous_challenge {
  static constexpr std::array<char, 12> greeting{"libcomm-rdv"};

  std::array<char, 12> magic;
  std::uint32_t version;
  secret_key nonce;
};

struct rendezvous_claim {
  secret_key nonce;
  std::int32_t rank;
  std::int32_t size;
};

struct rendezvous_response {
  rendezvous_claim claim;
  proof signature;
};

/// The longest message that is read before the peer has proved the key.
inline constexpr std::size_t handshake_limit = 256;

enum class rendezvous_role { server, client };

proof sign(const secret_key& key, rendezvous_role role, const rendezvous_challenge& challenge,
           const rendezvous_claim& claim);

std::unique_ptr<bootstrap> start_rendezvous_server(rendezvous_config config);
std::unique_ptr<bootstrap> start_rendezvous_client(rendezvous_config config);

}  // namespace comm::detail
