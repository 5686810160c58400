#include "actors/mail/ref_tracker.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_changes_per_frame = 1024;
/// More pins than this do not wait for the timer.
constexpr std::size_t pins_per_sync = 4096;
/// In `ref_sync`: only the asker's own holds count, so the answer waits for nobody else.
constexpr std::uint32_t own_holds_only = 1;

}  // namespace

void ref_tracker::set_timer(duration delay, time_point& due, void (ref_tracker::*action)()) {
  // On a grid, so that one wake-up serves all endpoints.
  const time_point now = port_.now();
  const duration grid = delay > std::chrono::milliseconds{500} ? std::chrono::seconds{1} : import_table::short_interval;
  time_point when = now + delay + grid / 2 - (now + delay + grid / 2).time_since_epoch() % grid;
  if (when <= now) when += grid;
  if (when >= due) return;
  due = when;
  port_.run_after(when - now, [this, when, &due, action] {
    if (due != when || has_failed_) return;
    due = time_point::max();
    (this->*action)();
  });
}

// As the sender of handles

void ref_tracker::pin_slowly(caf::actor_control_block* handle) {
  if (has_failed_) return;
  const bool is_local = !compat::is_proxy(*handle->get());
  const runtime& env = directory_.env();
  const int owner = is_local ? env.where.rank : directory_.peers().find(compat::worker_of(handle->node()));
  if (!is_local) addresses_.introduce(owner);
  if (is_local) last_local_ = handle;
  const bool is_root = owner >= 0 && handle->id() == directory_.peers().root_of(owner);
  if (is_root || !pinned_.insert(handle).second) return;
  pins_.emplace_back(is_local ? &directory_.exports() : nullptr, handle);
  if (!is_local) has_proxy_pin_ = true;
  // Never at once: the frame that names the actor has yet to go.
  if (pins_.size() == 1) set_timer(import_table::short_interval, sync_due_, &ref_tracker::sync);
  if (pins_.size() == pins_per_sync) port_.run_after({}, [this] { sync(); });
}

void ref_tracker::sync() {
  if (pins_.empty()) return;
  last_local_ = nullptr;
  pinned_.clear();
  unanswered_[++last_sync_].pins = std::exchange(pins_, {});
  if (std::exchange(has_proxy_pin_, false)) proxy_sync_ = last_sync_;
  port_.send({.kind = frame_kind::ref_sync, .id = last_sync_});
}

bool ref_tracker::is_ready_to_close() {
  if (!closing_sync_) {
    if (has_proxy_pin_) sync();
    closing_sync_ = proxy_sync_;
  }
  return unanswered_.empty() || unanswered_.begin()->first > *closing_sync_;
}

// As their receiver

void ref_tracker::apply(const import_table::sweep_result& result) {
  for (const auto& [id, level] : result.changes)
    if (level != hold::strong) mail_.forget_remote(id);
  for (std::span rest{result.changes}; !rest.empty();) {
    const auto part = rest.first(std::min(rest.size(), most_changes_per_frame));
    port_.send({.kind = frame_kind::holds}, std::as_bytes(part));
    rest = rest.subspan(part.size());
  }
  if (result.next_sweep) set_timer(*result.next_sweep, sweep_due_, &ref_tracker::sweep);
}

void ref_tracker::announce_imports() {
  apply(directory_.imports().take_new(peer_));
}

void ref_tracker::sweep() {
  mail_.drop_cached_proxies();
  apply(directory_.imports().sweep(peer_, port_.now() + import_table::short_interval / 2,
                                   [this](caf::actor_id id) { return mail_.has_mail_for(id); }));
}

void ref_tracker::confirm_imports(std::shared_ptr<void> token) {
  if (has_failed_) return;
  announce_imports();
  unanswered_[++last_sync_].token = std::move(token);
  port_.send({.kind = frame_kind::ref_sync, .small = own_holds_only, .id = last_sync_});
}

void ref_tracker::answer_sync(const control_head& question) {
  const control_head answer{.kind = frame_kind::ref_synced, .id = question.id};
  if (question.small == own_holds_only) return port_.send(answer);
  announce_imports();
  owners_.erase(peer_);
  if (owners_.empty()) return port_.send(answer);
  const std::shared_ptr<void> token{nullptr, [port = directory_.port(), peer = peer_, answer](void*) {
                                      tell_by_mail(port, msg::send_control{peer, answer});
                                    }};
  for (const int owner : std::exchange(owners_, {})) tell(directory_.port(), msg::confirm_imports{owner, token});
}

// Frames

void ref_tracker::on_control(const control_head& head, bytes_view body) {
  if (head.kind == frame_kind::ref_sync) return answer_sync(head);
  if (head.kind == frame_kind::ref_synced) {
    const auto answered = unanswered_.extract(head.id);
    return;
  }
  for (byte_reader in{body}; !in.rest().empty();) {
    const auto [id, level] = read_head<hold_change>(in);
    if (level > hold::strong) malformed("a hold of no known kind");
    if (level != hold::strong) mail_.forget_local(id);
    directory_.exports().set_hold(peer_, id, level);
  }
}

void ref_tracker::fail(const status& reason) {
  has_failed_ = true;
  last_local_ = nullptr;
  directory_.exports().lose_peer(peer_, reason);
  directory_.imports().lose_peer(peer_, reason);
  const auto pins = std::exchange(pins_, {});
  const auto unanswered = std::exchange(unanswered_, {});
}

}  // namespace comm::detail
