// Ranks that start by COMM_RENDEZVOUS on loopback.
#pragma once

#include <netinet/in.h>
#include <poll.h>

#include <deque>

#include "libcomm/bootstrap/rendezvous_protocol.hpp"
#include "tests/launch/jobs.hpp"

namespace comm::test {

using namespace detail;
using namespace std::chrono_literals;
using variables = std::map<std::string, std::string>;

/// A port on loopback that is kept from other programs, though rank 0 can listen on it.
class venue {
public:
  venue() {
    const int on = 1;
    ::setsockopt(reservation_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in local{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof local;
    REQUIRE(::bind(reservation_.get(), reinterpret_cast<sockaddr*>(&local), size) == 0);
    ::getsockname(reservation_.get(), reinterpret_cast<sockaddr*>(&local), &size);
    address_ = "127.0.0.1:" + std::to_string(ntohs(local.sin_port));
  }

  process& start(int rank, int size, variables changes = {}, const command& words = whole_job) {
    changes.insert({{"COMM_RENDEZVOUS", address_},
                    {"COMM_KEY", "open sesame"},
                    {"COMM_RANK", std::to_string(rank)},
                    {"COMM_SIZE", std::to_string(size)}});
    return started_.emplace_back(words, process_options{.environment = changes});
  }

  [[nodiscard]] const std::string& address() const { return address_; }

  /// Waits for rank 0 to listen.
  [[nodiscard]] descriptor connect() const {
    descriptor socket;
    std::string why_not;
    REQUIRE(eventually([&] {
      socket = rendezvous_address{address_}.connect(deadline_in(30s), why_not);
      return socket.get() >= 0;
    }));
    return socket;
  }

  /// Takes rank 0's place for one connection.
  [[nodiscard]] descriptor accept() const {
    ::listen(reservation_.get(), 8);
    REQUIRE(wait_until_ready(reservation_.get(), POLLIN, deadline_in(30s)));
    return descriptor{::accept4(reservation_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
  }

  /// Takes a rank's seat, in the test's own time.
  [[nodiscard]] channel sit_as(int rank, int size) const {
    descriptor socket = connect();
    byte_writer claim;
    claim.put(rendezvous_claim{rank, size});
    tls::handshake exchange{socket.get(), tls::caller_terms{.kind = tls::service::rendezvous,
                                                            .key = key_from_text("open sesame"),
                                                            .request = claim.take()}};
    while (exchange.advance() < tls::handshake::stage::complete)
      REQUIRE(wait_until_ready(socket.get(), POLLIN, deadline_in(30s)));
    exchange.failure().check();
    return {std::move(socket), max_table_size, exchange.tls()};
  }

  /// Waits for the one that was started last, which is then no part of the job.
  outcome dismiss_last() {
    outcome end = started_.back().wait();
    started_.pop_back();
    return end;
  }

  /// Waits for all that were started, checks that they made one job, and gives its key.
  std::string finish(int size) {
    std::string output;
    for (auto& rank : started_) {
      const outcome end = rank.wait();
      CHECK_MESSAGE(end.status == 0, end);
      output += end.out;
    }
    started_.clear();
    return check_one_job(output, size, "rendezvous");
  }

private:
  descriptor reservation_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string address_;
  std::deque<process> started_;
};

}  // namespace comm::test
