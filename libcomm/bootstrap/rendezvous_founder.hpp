#pragma once

#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/rendezvous_gate.hpp"

namespace comm::detail {

/// The base of the rendezvous server and client. It keeps what the founding exchanges give for the gate.
class rendezvous_founder : public allgather_bootstrap {
public:
  explicit rendezvous_founder(rendezvous_config config) : parts_{std::move(config)} {}

  std::vector<bytes> exchange(bytes_view record) final {
    return parts_.job.records = allgather_bootstrap::exchange(record);
  }
  std::unique_ptr<join_gate> open_gate() final { return make_rendezvous_gate(std::move(parts_)); }
  void goodbye() noexcept final { parts_.listener.reset(); }

protected:
  [[nodiscard]] const rendezvous_config& config() const noexcept { return parts_.config; }
  std::unique_ptr<tls::acceptor>& listener() noexcept { return parts_.listener; }

  /// Takes the records of the first exchange.
  void on_founded(const rank_info& mine, const std::vector<bytes>& records) {
    for (const auto& info : place(placement_for(config()), mine, records)) parts_.job.hosts[info.rank] = info;
    parts_.job.key = where().job_key;
    if (!parts_.listener) parts_.targets = config().address.resolve();
  }

private:
  gate_parts parts_;
};

}  // namespace comm::detail
