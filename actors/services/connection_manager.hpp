// The handshake between processes that were started apart. It only hands over the listener's pass, with which the
// caller then connects as on any link, and gives its own.
//
//   listener: challenge   its versions, where it runs, and a nonce
//   caller:   response    where it runs, a nonce, and a proof of all that under the user's key
//   listener: welcome     its pass, sealed under a key made of the same; or `outsider` if the user's key differs
#pragma once

#include <map>
#include <memory>

#include "actors/services/async_op.hpp"
#include "transports/tcp/socket.hpp"

namespace comm::detail {

/// "HOST:PORT" or "[IPV6]:PORT". Its calls throw `comm::error`.
class host_port {
public:
  explicit host_port(std::string text);

  [[nodiscard]] const std::string& text() const noexcept { return text_; }
  [[nodiscard]] bool is_numeric() const { return tcp::ip_address::parse(host_).has_value(); }
  /// May block, unless it is numeric.
  [[nodiscard]] std::vector<tcp::ip_port> resolve() const;

private:
  std::string text_;
  std::string host_;
  std::uint16_t port_ = 0;
};

/// Throws `comm::error` for an empty text.
secret_key key_from_user(std::string_view text);

/// Listening sockets with one port.
struct listening_port {
  /// Throws `comm::error`.
  listening_port(const host_port& address, const secret_key& user_key);

  secret_key key;
  std::uint16_t port = 0;
  std::vector<descriptor> sockets;
};

class connection_manager {
public:
  class owner {
  public:
    /// Input comes back through `on_ready`.
    virtual void watch(int fd) = 0;
    virtual void unwatch(int fd) = 0;
    virtual async_op run_after(duration delay, std::function<void()> action) = 0;
    /// Answers with this worker's pass. `for_tcp` says that shared memory cannot serve the other side.
    virtual async_op get_ready(bool for_tcp, completion_handler ready) = 0;

  protected:
    ~owner() = default;
  };

  connection_manager(owner& user, const settings& config, std::uint32_t caf_version);
  connection_manager(const connection_manager&) = delete;
  connection_manager& operator=(const connection_manager&) = delete;
  ~connection_manager();

  void open(std::shared_ptr<listening_port> sockets);
  void close(std::uint16_t port);
  /// Tries the places in turn, and answers with the listener's pass.
  async_op call(const std::string& address, std::vector<tcp::ip_port> places, const secret_key& key,
                completion_handler reply);
  void on_ready(int fd);
  void close_all();

private:
  struct handshake;

  handshake& begin(const secret_key& key);
  void use(handshake& with, descriptor socket);
  void end(std::uint64_t number);
  void accept_from(int socket, const listening_port& sockets);
  void read_response(handshake& with);
  void dial_next(handshake& with);
  void read_from_listener(handshake& with);
  void answer_challenge(handshake& with, bytes_view body);
  void take_pass(handshake& with, bytes_view sealed);
  void conclude(handshake& with, const status& outcome, bytes_view pass = {});

  owner& owner_;
  const settings& config_;
  std::uint32_t caf_version_;
  /// By listening socket.
  std::map<int, std::shared_ptr<listening_port>> listeners_;
  /// The oldest first.
  std::map<std::uint64_t, std::unique_ptr<handshake>> handshakes_;
  std::uint64_t last_handshake_ = 0;
};

}  // namespace comm::detail
