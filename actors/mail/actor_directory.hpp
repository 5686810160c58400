#pragma once

#include <set>

#include <comm/job.hpp>

#include "actors/mail/export_table.hpp"
#include "actors/mail/import_table.hpp"
#include "actors/mail/key_handle.hpp"

namespace comm::detail {

/// Turns handles into names and back, for all of a worker's endpoints. Decoding needs the answer at once, so this is a
/// registry that they share on the loop, as CAF's actors share its own. Only `imports` is for any thread.
class actor_directory final : public codec_context {
public:
  actor_directory(runtime_ptr shared, std::shared_ptr<peer_table> peers, type_list user_types);

  /// Before anything else.
  void open(mail_port port);
  /// Lets go of all actors, and ends the proxies.
  void close(const status& reason);

  [[nodiscard]] const runtime& env() const noexcept { return *runtime_; }
  [[nodiscard]] peer_table& peers() const noexcept { return *peers_; }
  [[nodiscard]] const mail_port& port() const noexcept { return port_; }
  [[nodiscard]] export_table& exports() noexcept { return exports_; }
  [[nodiscard]] import_table& imports() noexcept { return imports_; }
  [[nodiscard]] send_throttle& throttle() noexcept { return throttle_; }
  /// How many peers share what this worker and that peer may send each other. Both come to the same number.
  [[nodiscard]] std::size_t sharers_of_budget(int peer) const;
  std::uint64_t next_serial() noexcept { return ++last_serial_; }

  actor_name name_of(const caf::weak_actor_ptr& handle) override { return name_of_block(handle.get()); }
  [[nodiscard]] actor_name name_of_block(const caf::actor_control_block* handle) const;
  /// Null only for the name of no actor.
  caf::strong_actor_ptr handle_of(actor_name name) override;
  caf::strong_actor_ptr handle_at(std::string_view address) override {
    return keys != nullptr ? keys->handle_at(address) : codec_context::handle_at(address);
  }
  type_table& types() override;
  /// Emptied, for one message at a time.
  encoder& scratch() {
    if (!scratch_ || scratch_->out.view().size() > largest_kept_scratch) renew_scratch();
    scratch_->clear();
    return *scratch_;
  }

  /// The peers whose actors `handle_of` has given since they were last taken.
  [[nodiscard]] bool has_resolved() const noexcept { return !resolved_.empty(); }
  std::set<int> take_resolved() { return std::exchange(resolved_, {}); }

  /// The request of a local actor has gone on to that worker.
  void follow_request(caf::actor_id requester, caf::message_id request, worker_id holder);
  void on_answered(caf::abstract_actor& requester, caf::message_id response);

  /// Logs and counts mail that failed with nobody to tell. Mail of this job's own fails the rank as it ends.
  void report_loss(const status& reason, bool is_own);
  [[nodiscard]] std::uint64_t own_losses() const noexcept { return own_losses_; }
  /// Logs the reason, and calls `on_failure`, which lasts until `close`.
  void fail_rank(const status& reason);
  std::function<void(const status&)> on_failure;
  /// Once for each of the first few types that cannot be sent.
  void warn_of_type(const status& reason);

  /// Messages accepted and delivered, for the end of the job to tell when all is quiet.
  std::uint64_t mail_count = 0;
  /// Null outside a job.
  key_service* keys = nullptr;
  [[nodiscard]] std::size_t held_keyed_mail() const { return keys != nullptr ? keys->held_mail() : 0; }

private:
  static constexpr std::size_t largest_kept_scratch = std::size_t{1} << 20;

  void renew_scratch();

  runtime_ptr runtime_;
  std::shared_ptr<peer_table> peers_;
  type_list user_types_;
  mail_port port_;
  send_throttle throttle_{*runtime_, port_, user_types_};
  export_table exports_{*runtime_, port_};
  import_table imports_{*runtime_, *peers_, port_, throttle_};
  std::set<int> resolved_;
  std::uint64_t losses_ = 0;
  std::uint64_t own_losses_ = 0;
  std::uint64_t last_serial_ = 0;
  std::set<std::string> type_warnings_;
  std::optional<type_table> types_;
  std::optional<encoder> scratch_;
};

}  // namespace comm::detail
