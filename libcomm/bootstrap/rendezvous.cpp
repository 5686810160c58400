#include "libcomm/bootstrap/rendezvous.hpp"

#include <fcntl.h>

#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/task_variables.hpp"
#include "libcomm/tls/user_key.hpp"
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

secret_key configured_key(const rendezvous_address& address) {
  const auto text = variable("COMM_KEY");
  const auto path = variable("COMM_KEY_FILE");
  if (text.has_value() == path.has_value())
    throw error{errc::invalid_argument, "COMM_RENDEZVOUS needs one of COMM_KEY and COMM_KEY_FILE, but " +
                                            std::string{text ? "both are" : "neither is"} + " set"};
  const user_key key = key_from_user(text ? *text : read_key_file(*path));
  if (!address.is_loopback())
    key.require_long(text ? "COMM_KEY" : "the key in " + *path + " (COMM_KEY_FILE)", address.text());
  return key.secret;
}

}  // namespace

std::unique_ptr<bootstrap> join_rendezvous(const settings& config) {
  const auto task = task_number::from_environment();
  const rendezvous_address address{variable("COMM_RENDEZVOUS").value_or("")};
  rendezvous_config terms{.address = address,
                          .key = configured_key(address),
                          .rank = task.rank,
                          .size = task.size,
                          .limit = config.start_timeout,
                          .encryption = config.encryption,
                          .handshake_timeout = config.silence_timeout};
  if (task.size == 0) return join_without_size(terms, task.size_problem);
  return task.rank == 0 ? start_rendezvous_server(std::move(terms)) : start_rendezvous_client(std::move(terms));
}

}  // namespace comm::detail
