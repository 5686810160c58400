#include "libcomm/bootstrap/rendezvous.hpp"

#include <fcntl.h>

#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/task_variables.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

std::string read_key_file(const std::string& path) {
  constexpr std::size_t longest = 4096;
  const auto action = "read " + path + " (COMM_KEY_FILE)";
  const auto file = checked_descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC), action);
  std::string text(longest + 1, '\0');
  std::size_t size = 0;
  while (const auto more = ::read(file.get(), text.data() + size, text.size() - size)) {
    if (more < 0 && errno != EINTR) system_failure(action).check();
    if (more > 0) size += more;
  }
  text = trimmed(text.substr(0, size));
  if (text.empty() || size > longest)
    throw error{errc::invalid_argument,
                path + " (COMM_KEY_FILE) must hold a key of 1 to " + std::to_string(longest) + " bytes"};
  return text;
}

secret_key configured_key() {
  const auto text = variable("COMM_KEY");
  const auto path = variable("COMM_KEY_FILE");
  if (text.has_value() == path.has_value())
    throw error{errc::invalid_argument, "COMM_RENDEZVOUS needs one of COMM_KEY and COMM_KEY_FILE, but " +
                                            std::string{text ? "both are" : "neither is"} + " set"};
  return key_from_text(text ? *text : read_key_file(*path));
}

}  // namespace

proof sign(const secret_key& key, rendezvous_role role, const rendezvous_challenge& challenge,
           const rendezvous_claim& claim) {
  return prove(key, role == rendezvous_role::server ? "rendezvous host" : "rendezvous guest",
               {bytes_of(challenge), bytes_of(claim)});
}

std::unique_ptr<bootstrap> join_rendezvous(const settings& config) {
  const auto [rank, size] = task_number::from_environment();
  const rendezvous_address address{variable("COMM_RENDEZVOUS").value_or("")};
  const auto key = configured_key();
  return (rank == 0 ? start_rendezvous_server
                    : start_rendezvous_client)({address, key, rank, size, config.start_timeout});
}

}  // namespace comm::detail
