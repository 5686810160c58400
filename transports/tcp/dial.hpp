#pragma once

#include <deque>
#include <vector>

#include "transports/tcp/handshake.hpp"

namespace comm::detail::tcp {

/// Makes one authenticated connection to a worker. It tries the addresses in overlapping attempts, and waits without
/// limit for a worker whose kernel has answered.
class dial {
public:
  struct callee {
    worker_id id = 0;
    key_kind kind = key_kind::job;
    secret_key key{};
    bool same_host = false;
  };

  dial(const driver_context& context, const process_name& self, const callee& whom, const std::vector<ip_port>& places);

  /// Does whatever can be done now. Gives the connection once it has been accepted.
  watched_fd advance();
  /// After `advance` gave a connection: goes on to make the second one, to the same address.
  void make_second();

  /// Only `advance` and `make_second` change them.
  [[nodiscard]] std::vector<int> sockets() const;
  [[nodiscard]] time_point due() const noexcept { return untried_.empty() ? time_point::max() : next_start_; }
  /// The other side may have accepted already.
  [[nodiscard]] bool awaits_reply() const noexcept { return request_.has_value(); }
  [[nodiscard]] bool has_failed() const noexcept { return attempts_.empty() && untried_.empty(); }
  [[nodiscard]] status failure() const;

private:
  struct attempt {
    ip_port place;
    time_point since;
    watched_fd socket;
    message_reader<greeting> greeted;
  };

  void start_next();
  void read_greetings();
  /// Whether the right worker has greeted. Closes the socket of an attempt that has failed.
  bool read_greeting(attempt& from);
  void send_request(attempt chosen);
  watched_fd read_reply(const auth_request& request);
  void on_ended(const attempt& which, int number);
  void retry(const ip_port& place);
  void record_failure(const ip_port& place, const status& cause);

  driver_context context_;
  process_name self_;
  callee whom_;
  connection_role which_ = connection_role::first;
  std::deque<ip_port> untried_;
  time_point next_start_{};
  /// Only one remains once a request has been sent.
  std::vector<attempt> attempts_;
  std::optional<auth_request> request_;
  message_reader<auth_reply> reply_;
  ip_port reached_;
  duration back_off_ = std::chrono::milliseconds{1};
  int hang_ups_ = 0;
  errc code_ = errc::unreachable;
  std::vector<std::string> causes_;
};

}  // namespace comm::detail::tcp
