// Where processes that were started apart meet. The meeting only hands over the listener's pass, with which the
// caller then connects as on any link, and gives its own.
//
//   listener: challenge   its versions, where it runs, and a nonce
//   caller:   response    where it runs, a nonce, and a proof of all that under the user's key
//   listener: welcome     its pass, sealed under a key made of the same; or `outsider` if the user's key differs
#pragma once

#include <map>
#include <memory>

#include "actors/services/errand.hpp"
#include "transports/tcp/socket.hpp"

namespace comm::detail {

/// "HOST:PORT" or "[IPV6]:PORT". Its calls throw `comm::error`.
class street_address {
public:
  explicit street_address(std::string text);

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
struct door {
  /// Throws `comm::error`.
  door(const street_address& address, const secret_key& user_key);

  secret_key key;
  std::uint16_t port = 0;
  std::vector<descriptor> sockets;
};

class doorway {
public:
  class owner {
  public:
    /// Input comes back through `on_ready`.
    virtual void watch(int fd) = 0;
    virtual void unwatch(int fd) = 0;
    virtual undo run_after(duration delay, std::function<void()> action) = 0;
    /// Answers with this worker's pass. `for_tcp` says that shared memory cannot serve the other side.
    virtual undo get_ready(bool for_tcp, answer ready) = 0;

  protected:
    ~owner() = default;
  };

  doorway(owner& user, const settings& config, std::uint32_t caf_version);
  doorway(const doorway&) = delete;
  doorway& operator=(const doorway&) = delete;
  ~doorway();

  void open(std::shared_ptr<door> entrance);
  void close(std::uint16_t port);
  /// Tries the places in turn, and answers with the listener's pass.
  undo call(const std::string& address, std::vector<tcp::ip_port> places, const secret_key& key, answer reply);
  void on_ready(int fd);
  void close_all();

private:
  struct talk;

  talk& begin(const secret_key& key);
  void use(talk& with, descriptor socket);
  void end(std::uint64_t number);
  void accept_from(int socket, const door& entrance);
  void hear_caller(talk& with);
  void dial_next(talk& with);
  void hear_listener(talk& with);
  void answer_challenge(talk& with, bytes_view body);
  void take_pass(talk& with, bytes_view sealed);
  void conclude(talk& with, const status& outcome, bytes_view pass = {});

  owner& owner_;
  const settings& config_;
  std::uint32_t caf_version_;
  /// By listening socket.
  std::map<int, std::shared_ptr<door>> doors_;
  /// The oldest first.
  std::map<std::uint64_t, std::unique_ptr<talk>> talks_;
  std::uint64_t last_talk_ = 0;
};

}  // namespace comm::detail
