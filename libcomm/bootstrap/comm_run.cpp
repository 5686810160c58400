// A rank's side of comm-run.
#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/comm_run_gate.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/launcher_uri.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/os/ptracer.hpp"

namespace comm::detail {
namespace {

class comm_run_bootstrap final : public bootstrap {
public:
  comm_run_bootstrap(channel link, placement where, const launcher_welcome& welcome, const settings& config)
      : link_{std::move(link)},
        where_{std::move(where)},
        restartable_ranks_{welcome.restarts_ranks != 0 ? welcome.size : 0},
        limit_{config.start_timeout},
        abort_limit_{config.shutdown_timeout} {}

  [[nodiscard]] const placement& where() const noexcept override { return where_; }
  std::vector<bytes> exchange(bytes_view record) override {
    return link_.use([&](channel& link) { return exchange_through(link, "comm-run", record, where_.size, limit_); });
  }
  std::unique_ptr<join_gate> open_gate() override { return make_comm_run_gate(link_, restartable_ranks_); }
  void announce_exit() noexcept override { link_.tell(channel_topic::exiting); }
  void goodbye() noexcept override { link_.tell(channel_topic::goodbye); }
  void abort(abort_role role) noexcept override {
    link_.tell(channel_topic::abort, bytes_of(abort_notice{role == abort_role::origin ? 1 : 0, abort_limit_}));
  }

private:
  launcher_link link_;
  placement where_;
  int restartable_ranks_;
  duration limit_;
  duration abort_limit_;
};

}  // namespace

std::unique_ptr<bootstrap> join_comm_run(const settings& config, std::string_view uri_text) {
  const auto uri = launcher_uri::decode(uri_text);
  // Even with a short start timeout, give comm-run time to start all ranks and reply.
  const auto end = deadline_in(std::max<duration>(config.start_timeout, explanation_time));
  channel link{connect_to_launcher(uri, end), max_table_size};
  const auto answer = link.await(end);
  if (!answer && link.closed())
    throw error{errc::refused, "comm-run has ended, or does not accept this process's COMM_LAUNCHER"};
  if (!answer) throw error{errc::timed_out, "comm-run does not answer (COMM_START_TIMEOUT)"};
  if (answer->kind == channel_topic::outsider) return nullptr;
  raise_if_failure(*answer);

  byte_reader reader{answer->body};
  const auto welcome = reader.get<launcher_welcome>();
  if (answer->kind != channel_topic::welcome || !reader.ok() || uri.rank < 0 || welcome.size <= uri.rank ||
      welcome.size > max_job_size || welcome.cpus < 1 || !std::in_range<pid_t>(welcome.pid) || welcome.pid < 0)
    throw error{errc::protocol_error, "comm-run sent a malformed welcome"};
  if (welcome.size > 1 && welcome.pid_namespace == pid_namespace_id()) choose_ptracer(static_cast<int>(welcome.pid));
  placement where{.rank = uri.rank,
                  .size = welcome.size,
                  .local_rank = uri.rank,
                  .local_size = welcome.size,
                  .local_cpus = welcome.cpus,
                  .job_key = welcome.job_key,
                  .launcher = "comm-run",
                  .joins_late = welcome.joins_late != 0,
                  .restarts = uri.restarts};
  return std::make_unique<comm_run_bootstrap>(std::move(link), std::move(where), welcome, config);
}

}  // namespace comm::detail
