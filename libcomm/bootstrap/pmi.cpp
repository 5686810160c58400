// PMI-1, as MPICH's mpiexec and srun --mpi=pmi2 serve it: one line of key=value words each way, in lock step.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/launcher_uri.hpp"
#include "libcomm/bootstrap/orderly_abort.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Slurm reads each request with a single read of this size.
constexpr std::size_t max_request = 1024;
constexpr std::size_t max_reply = 8192;

class pmi_bootstrap final : public allgather_bootstrap {
public:
  pmi_bootstrap(int socket, int rank, int size, const settings& config)
      : socket_{socket},
        limit_{config.start_timeout},
        abort_limit_{config.shutdown_timeout},
        end_{deadline_in(limit_)} {
    ::fcntl(socket_, F_SETFD, FD_CLOEXEC);
    ask("init pmi_version=1 pmi_subversion=1", "response_to_init");
    const auto longest = parse_number<std::size_t>(ask("get_maxes", "maxes")["vallen_max"]).value_or(0);
    store_ = ask("get_my_kvsname", "my_kvsname")["kvsname"];
    if (longest < 16 || store_.empty() || store_.size() > max_request / 2) malformed("its limits");
    constexpr std::size_t rest_of_request = 80;
    piece_size_ = std::min(longest - 1, max_request - rest_of_request - store_.size()) / 2;
    exchange_rank_info("pmi-1", rank, size);
  }

  void goodbye() noexcept override {
    if (!send_last("finalize")) return;
    // Read the reply, because the launcher prints an error if it cannot deliver it.
    std::array<char, 256> answer{};
    if (wait_until_ready(socket_, POLLIN, deadline_in(explanation_time)))
      ::recv(socket_, answer.data(), answer.size(), MSG_DONTWAIT);
  }

  void abort(abort_role /*role*/) noexcept override {
    if (abort_ || ::getpid() != owner_) return;
    const auto barrier = [this](deadline end) {
      end_ = end;
      ask("barrier_in", "barrier_out");
      // Hydra kills the others when a rank exits without it. The exit status still tells the failure.
      goodbye();
    };
    abort_.emplace(abort_limit_, orderly_abort::launcher_calls{barrier, [this] { send_last("abort exitcode=1"); }});
  }

private:
  using words = std::map<std::string, std::string>;

  std::vector<bytes> allgather(bytes_view record) override {
    end_ = deadline_in(limit_);
    ++round_;
    put(record);
    ask("barrier_in", "barrier_out");
    std::vector<bytes> records(where().size);
    for (int rank = 0; rank < where().size; ++rank) records[rank] = get(rank);
    return records;
  }

  [[noreturn]] static void malformed(const std::string& what) {
    throw error{errc::protocol_error, "the PMI-1 launcher sent nonsense for " + what};
  }

  [[nodiscard]] std::string slot(int rank, int piece) const {
    return "kvsname=" + store_ + " key=comm-" + std::to_string(round_) + "-" + std::to_string(rank) + "-" +
           std::to_string(piece);
  }

  /// PMI values are short strings, so a record is stored as hexadecimal chunks with a length prefix.
  void put(bytes_view record) {
    byte_writer writer;
    writer.put_block(record);
    int piece = 0;
    for (auto rest = writer.view(); !rest.empty(); ++piece) {
      const auto size = std::min(rest.size(), piece_size_);
      ask("put " + slot(where().rank, piece) + " value=" + to_hex(rest.first(size)), "put_result");
      rest = rest.subspan(size);
    }
  }

  bytes get(int rank) {
    bytes block;
    for (int piece = 0;; ++piece) {
      const auto part = from_hex(ask("get " + slot(rank, piece), "get_result")["value"]);
      if (part) block.insert(block.end(), part->begin(), part->end());
      byte_reader reader{block};
      const auto size = reader.get<std::uint32_t>();
      if (!part || part->empty() || size > max_record_size) malformed("the address of " + name_ranks({rank}));
      if (const auto record = reader.get_raw(size); reader.ok()) return {record.begin(), record.end()};
    }
  }

  bool send(const std::string& request) const {
    const auto line = "cmd=" + request + '\n';
    return ::send(socket_, line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT) == std::ssize(line);
  }

  /// Sends nothing in a forked child, which has a copy of this object but is not the rank.
  bool send_last(const std::string& request) {
    return ::getpid() == owner_ && !std::exchange(ended_, true) && send(request);
  }

  words ask(const std::string& request, std::string_view expected) {
    if (!send(request)) system_failure("write to the PMI-1 launcher").check();
    const auto name = request.substr(0, request.find(' '));
    const auto line = read_line(name);
    words reply;
    std::istringstream stream{line};
    for (std::string word; stream >> word;)
      if (const auto equals = word.find('='); equals != std::string::npos)
        reply[word.substr(0, equals)] = word.substr(equals + 1);
    if (reply["cmd"] != expected) malformed(name);
    if (reply.contains("rc") && reply["rc"] != "0")
      throw error{errc::refused, "the PMI-1 launcher refused " + name + ": " + line};
    return reply;
  }

  std::string read_line(const std::string& request) {
    while (received_.find('\n') == std::string::npos) {
      if (received_.size() > max_reply) malformed(request);
      if (!wait_until_ready(socket_, POLLIN, end_))
        throw error{errc::timed_out,
                    (request == "barrier_in" ? "some ranks, which PMI-1 cannot name, did not join the job"
                                             : "the PMI-1 launcher did not answer " + request) +
                        " within " + format_duration(limit_) + " (COMM_START_TIMEOUT)"};
      std::array<char, 2048> block;
      const auto size = ::recv(socket_, block.data(), block.size(), MSG_DONTWAIT);
      if (size < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      if (size <= 0) throw error{errc::peer_lost, "the PMI-1 launcher ended before the job had started"};
      received_.append(block.data(), size);
    }
    auto line = received_.substr(0, received_.find('\n'));
    received_.erase(0, line.size() + 1);
    return line;
  }

  /// Never closed, because Hydra would then kill the rank before it could print its error.
  int socket_;
  duration limit_;
  duration abort_limit_;
  deadline end_;
  std::string received_;
  std::string store_;
  std::size_t piece_size_ = 0;
  int round_ = 0;
  int owner_ = ::getpid();
  bool ended_ = false;
  /// Last, because its destructor uses the others.
  std::optional<orderly_abort> abort_;
};

int pmi_socket() {
  return parse_number<int>(variable("PMI_FD").value_or("")).value_or(-1);
}

}  // namespace

bool has_pmi_socket() {
  return inode_of_descriptor(pmi_socket()) != 0 && ::fcntl(pmi_socket(), F_GETFD) == 0;
}

std::unique_ptr<bootstrap> join_pmi(const settings& config) {
  if (!variable("PMI_FD"))
    throw error{errc::unreachable, "PMI_PORT is set, but libcomm speaks PMI-1 only over PMI_FD: leave out -pmi-port"};
  if (!has_pmi_socket())
    throw error{errc::unreachable,
                "PMI_FD is not an open, unused socket: a wrapper has closed it, or an earlier job has used it"};
  const int size = number_variable("PMI_SIZE", 1, max_job_size);
  const int rank = number_variable("PMI_RANK", 0, size - 1);
  return std::make_unique<pmi_bootstrap>(pmi_socket(), rank, size, config);
}

}  // namespace comm::detail
