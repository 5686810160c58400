// Jobs that run side by side, or start again right after a kill.
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <list>

#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

using variables = std::map<std::string, std::string>;

/// A job of comm-kv with three ranks. Its keys are spread over all of them.
class store {
public:
  /// Under comm-run, unless there is a place to meet at.
  store(const std::string& link, const std::string& rendezvous) {
    variables environment{{"COMM_TRANSPORTS", link}, {"COMM_INTERFACES", "lo"}};
    const command program{COMM_BIN_DIR "/comm-kv"};
    if (rendezvous.empty()) {
      processes_.emplace_back(ranks(3, program), process_options{environment});
      return;
    }
    environment.insert({{"COMM_SIZE", "3"}, {"COMM_RENDEZVOUS", rendezvous}, {"COMM_KEY", "the same for all jobs"}});
    for (const char* rank : {"0", "1", "2"}) {
      environment["COMM_RANK"] = rank;
      processes_.emplace_back(program, process_options{environment});
    }
  }

  void expect(const std::string& verb, const std::string& value, const std::string& answer) {
    for (int key = 0; key < 20; ++key) {
      processes_.front().write(verb + " " + std::to_string(key) + " " + value + "\n");
      REQUIRE(processes_.front().wait_for_line() == answer);
    }
  }

  void check_end() {
    for (auto& each : processes_) {
      const outcome result = each.wait();
      CHECK(result.status == 0);
      CHECK(result.err == "");
    }
  }

private:
  /// Their destructors kill them.
  std::list<process> processes_;
};

std::string free_place() {
  const detail::descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

std::string other_than(const std::string& taken) {
  std::string place = free_place();
  return place != taken ? place : other_than(taken);
}

TEST_CASE("a job starts cleanly right after a kill, and beside another with the same key") {
  for (const std::string link : {"shm,cma", "tcp"}) {
    for (const std::string& place : {std::string{}, free_place()}) {
      INFO(link, " at ", place);
      store neighbour{link, place.empty() ? place : other_than(place)};
      neighbour.expect("set", "next door", "OK");
      store{link, place}.expect("set", "killed", "OK");
      store restarted{link, place};
      restarted.expect("get", "", "(nil)");
      restarted.expect("set", "new", "OK");
      neighbour.expect("get", "", "next door");
      neighbour.check_end();
      restarted.expect("get", "", "new");
      restarted.check_end();
    }
  }
}

}  // namespace
}  // namespace comm::test
