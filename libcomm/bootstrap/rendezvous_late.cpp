#include "libcomm/bootstrap/rendezvous_late.hpp"

#include <poll.h>

#include <algorithm>
#include <thread>

namespace comm::detail {
namespace {

class late_bootstrap final : public bootstrap {
public:
  explicit late_bootstrap(gate_parts parts) : parts_{std::move(parts)}, where_{placement_for(parts_.config)} {
    auto& job = parts_.job;
    where_.size = std::max(static_cast<int>(job.records.size()), where_.rank + 1);
    where_.job_key = job.key;
    where_.joins_late = true;
    job.records.resize(where_.size);
    const rank_info mine = job.hosts[where_.rank] = rank_info::of_self(where_.rank);
    std::vector<rank_info> known;
    known.reserve(job.hosts.size());
    for (const auto& [rank, info] : job.hosts) known.push_back(info);
    place_on_host(where_, mine, known);
    if (!parts_.listener) parts_.targets = parts_.config.address.resolve();
  }

  [[nodiscard]] const placement& where() const noexcept override { return where_; }
  /// This rank's place holds the record of its predecessor, which may still be a member.
  std::vector<bytes> exchange(bytes_view record) override {
    check_record_size(record);
    return parts_.job.records;
  }
  std::unique_ptr<join_gate> open_gate() override { return make_rendezvous_gate(std::move(parts_)); }
  void goodbye() noexcept override { parts_.listener.reset(); }
  void abort(abort_role /*role*/) noexcept override {}

private:
  gate_parts parts_;
  placement where_;
};

bytes request_of(int rank, int size) {
  byte_writer request;
  request.put(rendezvous_claim{rank, size});
  request.put(rank_info::of_self(rank));
  return request.take();
}

}  // namespace

call_result call_rendezvous(const rendezvous_config& config, int size, deadline end) {
  call_result result;
  auto socket = config.address.connect(end, result.why_not);
  if (!socket) return result;
  result.why_not = "what listens there does not answer as rank 0 would";
  tls::handshake exchange{socket.get(), caller_terms_for(config, request_of(config.rank, size))};
  while (exchange.advance() < tls::handshake::stage::complete)
    if (!wait_until_ready(socket.get(), POLLIN, end)) return result;
  if (const status& failure = exchange.failure(); !failure.ok()) {
    result.is_foreign = failure.code() == errc::not_found || failure.code() == errc::protocol_error;
    if (result.is_foreign || exchange.hang_up()) return result;
    throw error{failure.code(), "cannot join rank 0 at " + config.address.text() + ": " + failure.message() +
                                    (failure.code() == errc::refused ? " (COMM_KEY or COMM_KEY_FILE)" : "")};
  }
  channel link{std::move(socket), max_table_size, exchange.tls()};
  if (exchange.message().empty()) {
    result.founder = std::move(link);
    result.why_not = "rank 0 is still waiting for the job's first ranks";
  } else if (const auto message = link.await(end)) {
    result.job = running_job::decode(*message);
  } else {
    result.why_not = "the member that listens there did not describe its job";
  }
  return result;
}

bool redial_timer::wait(deadline end) {
  std::this_thread::sleep_until(std::min(end, deadline_in(pause_)));
  pause_ = std::min(pause_ * 2, std::chrono::milliseconds{250});
  return milliseconds_until(end) != 0;
}

std::unique_ptr<bootstrap> make_late_bootstrap(const rendezvous_config& config, running_job job,
                                               std::unique_ptr<tls::acceptor> listener) {
  return std::make_unique<late_bootstrap>(gate_parts{config, std::move(job), std::move(listener)});
}

std::unique_ptr<bootstrap> join_without_size(const rendezvous_config& config, const status& size_problem) {
  const auto end = deadline_in(std::min<duration>(config.limit, search_time));
  for (redial_timer timer;;) {
    auto result = call_rendezvous(config, 0, end);
    if (result.job) return make_late_bootstrap(config, std::move(*result.job));
    if (!timer.wait(end))
      throw error{size_problem.code(), size_problem.message() + "; only a rank that joins a running job is exempt, " +
                                           "and none answers at " + config.address.text() + ": " + result.why_not};
  }
}

}  // namespace comm::detail
