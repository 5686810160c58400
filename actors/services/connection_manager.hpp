// How processes that were started apart meet. In the handshake each says where it runs. The listener then hands over
// its pass, always encrypted, with which the caller connects as on any link, and gives its own.
#pragma once

#include <map>
#include <memory>

#include "actors/services/async_op.hpp"
#include "libcomm/tls/acceptor.hpp"
#include "libcomm/tls/user_key.hpp"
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

/// Listening sockets with one port.
struct listening_port {
  /// Throws `comm::error`.
  listening_port(const host_port& address, const user_key& given);

  secret_key key;
  std::uint16_t port = 0;
  std::optional<tls::acceptor> callers;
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

  connection_manager(owner& user, const settings& config, const logger& log, std::uint32_t caf_version);
  connection_manager(const connection_manager&) = delete;
  connection_manager& operator=(const connection_manager&) = delete;
  ~connection_manager();

  void open(const std::shared_ptr<listening_port>& opened);
  void close(std::uint16_t port);
  /// Tries the places in turn, and answers with the listener's pass.
  async_op call(const std::string& address, std::vector<tcp::ip_port> places, const user_key& key,
                completion_handler reply);
  void on_ready(int fd);
  void close_all();

private:
  struct listener;
  struct meeting;

  meeting& begin();
  void drop_socket(meeting& with);
  void end(std::uint64_t number);
  [[nodiscard]] bytes own_profile() const;
  void accept_callers(listener& from);
  void welcome(tls::proved_caller caller);
  void dial_next(meeting& with);
  void read_from_listener(meeting& with);
  void shake_hands(meeting& with, tls::handshake& exchange);
  void take_pass(meeting& with, bytes_view encoded);
  void conclude(meeting& with, const status& outcome, bytes_view pass = {});

  owner& owner_;
  const settings& config_;
  const logger& log_;
  std::uint32_t caf_version_;
  /// By the descriptor that is watched.
  std::map<int, std::unique_ptr<listener>> listeners_;
  std::map<int, meeting*> callers_;
  std::map<std::uint64_t, std::unique_ptr<meeting>> meetings_;
  std::uint64_t last_meeting_ = 0;
};

}  // namespace comm::detail
