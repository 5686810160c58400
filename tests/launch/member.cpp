// A rank without CAF that a test steers through a socket, and that polls its gate in between. The argument is the path
// of the socket, less the rank. Each packet is one command, and gets one reply.
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <sstream>

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"

namespace {

using namespace comm;
using namespace comm::detail;

/// A record is a word. "-" stands for an empty one, and "large" for one of the greatest size.
bytes record_from(const std::string& word) {
  if (word == "large") return bytes(max_record_size);
  const auto text = word == "-" ? bytes_view{} : bytes_of_text(word);
  return {text.begin(), text.end()};
}

std::string word_for(const bytes& record) {
  return record.empty() ? "-" : record.size() == max_record_size ? "large" : text_of(record);
}

class member {
public:
  void poll_gate_until_readable(int fd) {
    for (;;) {
      std::array<pollfd, 2> watched{{{fd, POLLIN, 0}, {gate_ ? gate_->fd() : -1, POLLIN, 0}}};
      const time_point due = gate_ ? gate_->due() : time_point::max();
      ::poll(watched.data(), watched.size(), milliseconds_until(due));
      const time_point now = std::chrono::steady_clock::now();
      if (watched[1].revents != 0 || now >= due) gate_->poll(now);
      if (watched[0].revents != 0) return;
    }
  }

  std::string obey(const std::string& line) {
    std::istringstream words{line};
    const auto next = [&] {
      std::string word;
      words >> word;
      return word;
    };
    const std::string verb = next();
    if (verb == "join") return join();
    if (verb == "exchange") return exchange(next());
    if (verb == "key") return to_hex(job_->where().job_key);
    if (verb == "host") return host();
    if (verb == "expects") return gate_->expects_successor(std::stoi(next())) ? "yes" : "no";
    if (verb == "gate")
      return std::string{gate_->fd() < 0 ? "deaf" : "watching"} + (gate_->due() == time_point::max() ? "" : ", due");
    if (verb == "view" || verb == "view-as-first") {
      std::vector<bytes> records;
      for (std::string word; words >> word;) records.push_back(record_from(word));
      if (!gate_) gate_ = job_->open_gate();
      gate_->on_view(std::move(records), verb != "view");
    } else if (verb == "put-out") {
      const int rank = std::stoi(next());
      gate_->put_out(rank, record_from(next()));
    } else if (verb == "close") {
      gate_.reset();
    } else if (verb == "abort") {
      job_->abort(abort_role::origin);
    } else if (verb == "drop" || verb == "leave") {
      gate_.reset();
      if (verb == "leave") job_->goodbye();
      job_.reset();
    } else if (verb == "exit") {
      ::_exit(std::stoi(next()));
    } else {
      return "no such command";
    }
    return "done";
  }

private:
  std::string join() {
    job_ = make_bootstrap(settings::from_environment());
    const placement& where = job_->where();
    return (where.joins_late ? "late of " : "founder of ") + std::to_string(where.size) +
           (where.restarts != 0 ? ", restart " + std::to_string(where.restarts) : "");
  }

  std::string exchange(const std::string& own) {
    std::vector<std::string> words;
    for (const auto& record : job_->exchange(record_from(own))) words.push_back(word_for(record));
    return joined(words, " ");
  }

  [[nodiscard]] std::string host() const {
    const placement& where = job_->where();
    return std::to_string(where.local_rank) + " of " + std::to_string(where.local_size) +
           (where.admits_other_hosts ? ", open to others" : "");
  }

  std::unique_ptr<bootstrap> job_;
  std::unique_ptr<join_gate> gate_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const descriptor test{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  sockaddr_un address{.sun_family = AF_UNIX};
  (argv[1] + variable("COMM_RANK").value_or("")).copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(test.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return 2;
  for (member self;;) {
    self.poll_gate_until_readable(test.get());
    std::array<char, 256> line{};
    if (::recv(test.get(), line.data(), line.size() - 1, 0) <= 0) return 2;
    std::string reply;
    try {
      reply = self.obey(line.data());
    } catch (const std::exception& failure) {
      reply = std::string{"failed: "} + failure.what();
    }
    ::send(test.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }
}
