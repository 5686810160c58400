#include "actors/membership/membership_actor.hpp"

namespace comm::detail {

membership_actor::membership_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                                   actor_ref<collective_actor> collectives)
    : loop_actor{config, std::move(shared)}, worker_{std::move(worker)}, collectives_{std::move(collectives)} {}

peer_view_ptr membership_actor::current_view() const {
  const std::lock_guard lock{view_mutex_};
  return view_;
}

// The start and the end

void membership_actor::show_first_view(view_ptr founders) {
  peer_view first{static_cast<member_id>(env().where.rank), std::move(founders)};
  for (int rank = 0; rank < env().where.size; ++rank) {
    first.places.emplace(rank, rank);
    first.peers.push_back(rank);
  }
  view_ = std::make_shared<const peer_view>(std::move(first));
}

void membership_actor::handle(msg::found_job order) {
  supervisor_ = std::move(order.supervisor);
  gate_ = std::move(order.gate);
  admission_.emplace();
  tell(*worker_.actor, msg::subscribe{topic::membership, recipient<peer_events>{*this}});
  start(env().where.rank, std::move(order.first));
}

void membership_actor::start(member_id self, job_state known) {
  // A rank that is cut off has failed by then; see member_losses.cpp.
  const duration grace = bounded(env().config.silence_timeout) / 10 * 3;
  log_.emplace(static_cast<log_replica::port&>(*this), self, std::move(known), grace);
  kinds_ = std::make_shared<const std::map<std::string, kind_declaration>>(state().kinds());
  if (!view_) take_view();
  follow_view();
  for (auto& each : std::exchange(followers_, {})) handle(msg::follow_log{std::move(each)});
  ask_to_clear_leavers();
}

void membership_actor::resign() {
  if (!is_active()) return;
  for (const int peer : view_->tree_neighbours()) notify(peer, news::resigned);
}

void membership_actor::handle(const msg::quit_membership& order) {
  if (!order.failure.ok()) {
    resign();
    tell(*worker_.actor, msg::drop_all{order.failure});
  }
  has_quit_ = true;
  if (refusal_.ok()) refusal_ = job_has_ended();
  while (!gatherings_.empty()) withdraw(gatherings_.begin()->first, refusal_);
  for (timer* each : {&log_timer_, &isolation_timer_, &admission_timer_}) cancel_timer(*each);
  inquiries_.clear();
  submitted_.clear();
  use_gate([this] { gate_.reset(); });
  sponsor();
}

void membership_actor::handle(msg::shut_down /*order*/) {
  handle(msg::quit_membership{});
  followers_.clear();
  departure_listeners_.clear();
  supervisor_ = {};
  exit(refusal_);
}

void membership_actor::fail(const status& reason) {
  resign();
  handle(msg::quit_membership{});
  if (admission_ && admission_->ok()) {
    env().log.error(reason.message());
    tell(supervisor_, msg::fail_rank{reason});
  } else if (!admission_) {
    admission_ = reason;
  }
}

// Followers

void membership_actor::handle(msg::follow_log order) {
  if (is_active()) {
    state_changes all{.index = state().index(), .has_new_view = true, .has_new_shards = state().shards() != nullptr};
    all.names.assign(state().names().begin(), state().names().end());
    tell(order.follower,
         msg::entry_applied{view_, state().shards(), kinds_, std::make_shared<const state_changes>(std::move(all))});
    tell(order.follower, msg::log_stable{told_stable_});
    if (!is_with_majority_) tell(order.follower, msg::majority_changed{false});
  }
  followers_.push_back(std::move(order.follower));
}

void membership_actor::handle(msg::submit_command order) {
  if (!is_active()) return;
  const std::uint64_t serial = log_->submit(order.kind, std::move(order.body));
  if (order.sender) submitted_.emplace(serial, std::move(order));
  advance();
}

void membership_actor::handle(msg::entry_released news) {
  held_.erase(news.index);
  advance();
}

void membership_actor::ask_to_clear_leavers() {
  for (const member_info& each : view_->members->members()) {
    if (each.state != standing::leaving || !known_leavers_.insert(each.id).second) continue;
    byte_writer out;
    out.put(each.id);
    out.put(state().index());
    const auto clear = [self = actor_ref{*this}, body = out.take()](void*) {
      tell_by_mail(*self, msg::submit_command{command_kind::clear, body});
    };
    tell_followers(msg::member_leaving{each.id, {nullptr, clear}});
  }
}

// The log

void membership_actor::advance() {
  cancel_timer(log_timer_);
  // What an entry has caused may need another.
  for (std::uint64_t before = ~std::uint64_t{0}; is_active() && before != state().index();) {
    before = state().index();
    sponsor();
    log_->acknowledge(held_.empty() ? before : *held_.begin() - 1);
    const time_point due = log_->advance(turns().now());
    if (is_active() && before == state().index() && due != time_point::max())
      log_timer_ = start_timer_at(due, [this] { advance(); });
  }
  if (!is_active()) return;
  // The others may decide a leaver's removal after its last message, when the neighbour that would tell it is lost.
  // It asks sooner than an inquiry looks again, which would set this timer anew.
  if (log_timer_ == 0 && view_->own().state == standing::leaving && log_->verdict().suspects.count() != 0)
    log_timer_ = start_timer(std::chrono::milliseconds{50}, [this] {
      for (std::size_t place = 0; is_active() && place < view_->peers.size(); ++place)
        if (place != view_->own_place() && !log_->verdict().dropped.has(place)) notify(view_->peers[place], news::ping);
      advance();
    });
  // The admission may have become stable.
  sponsor();
  check_majority();
  if (log_->stable() == told_stable_) return;
  told_stable_ = log_->stable();
  tell_followers(msg::log_stable{told_stable_});
  if (admission_ || told_stable_ < admitted_at_) return;
  cancel_timer(admission_timer_);
  admission_.emplace();
}

void membership_actor::take_view() {
  auto next = std::make_shared<peer_view>(peer_view{log_->self(), state().members()});
  std::vector<member_id> lost;
  for (const member_info& each : next->members->members()) {
    int peer = view_ ? view_->peer_of(each.id) : -1;
    if (each.id == next->self) peer = each.rank;
    if (peer < 0) {
      member_record record = member_record::decode(each.record);
      const bool is_guest = worker_.peers->find(each.worker) >= 0;
      peer = worker_.peers->promote({std::move(record.address), 0, record.is_crowded}, each.rank);
      if (!worker_.peers->loss_of(peer).ok())
        lost.push_back(each.id);
      else if (is_guest)
        tell(*worker_.actor, msg::find_route{peer});
    }
    if (!worker_.peers->is_founder(peer)) worker_.peers->set_late_root(peer, each.root);
    next->places.emplace(peer, next->peers.size());
    next->peers.push_back(peer);
  }
  {
    const std::lock_guard lock{view_mutex_};
    view_ = std::move(next);
  }
  for (const member_id id : lost) inquire(id);
}

void membership_actor::follow_view() {
  for (const int peer : view_->tree_neighbours()) tell(*worker_.actor, msg::watch_peer{peer});
  show_view_to_gate();
}

void membership_actor::on_applied(state_changes changes) {
  if (has_quit_) return;
  for (const auto& [gone, how] : changes.departed)
    if (gone.id == log_->self()) return on_own_removal(how);
  for (const auto& [gone, how] : changes.departed) part_from(gone, how, view_->peer_of(gone.id));
  if (changes.has_new_view) {
    take_view();
    follow_view();
  }
  if (const member_info* joiner = view_->members->joiner(); joiner == nullptr || joiner->since == changes.index)
    joiners_state_ = joiner != nullptr ? state().encode() : bytes{};
  if (state().kinds().size() != kinds_->size())
    kinds_ = std::make_shared<const std::map<std::string, kind_declaration>>(state().kinds());

  held_.insert(changes.index);
  const auto release = [self = actor_ref{*this}, index = changes.index](void*) {
    tell_by_mail(*self, msg::entry_released{index});
  };
  const auto done = std::make_shared<const state_changes>(std::move(changes));
  tell_followers(msg::entry_applied{view_, state().shards(), kinds_, done, {nullptr, release}});
  for (const auto& [origin, serial, is_granted] : done->outcomes) {
    if (origin != log_->self()) continue;
    if (const auto open = submitted_.extract(serial))
      tell(open.mapped().sender, msg::command_applied{open.mapped().ticket, is_granted, done->index});
  }
  for (const gathering_result& each : done->gatherings) on_gathered(each);
  if (done->has_new_owners) known_leavers_.clear();
  if (done->has_new_view || done->has_new_owners) ask_to_clear_leavers();
  finish_if_awaited();
}

// Notices

std::uint64_t membership_actor::proof_for(worker_id sender) const {
  return byte_reader{prove(env().where.job_key, "libcomm member", {bytes_of(sender)})}.get<std::uint64_t>();
}

void membership_actor::notify(int peer, news what, bytes_view body, errc code) {
  // Founders know each other. Any other rank may be a guest to its receiver still.
  const bool needs_proof = env().where.joins_late || !worker_.peers->is_founder(peer);
  if (needs_proof && !own_proof_) own_proof_ = proof_for(env().self.id);
  const control_head head{.kind = frame_kind::notice,
                          .code = code,
                          .small = static_cast<std::uint32_t>(topic::membership),
                          .offset = static_cast<std::uint64_t>(what),
                          .size = needs_proof ? *own_proof_ : 0};
  tell(*worker_.actor, msg::send_notice{peer, head, body});
}

void membership_actor::send(member_id to, bytes_view message) {
  if (const int peer = view_->peer_of(to); peer >= 0) notify(peer, news::log, message);
}

void membership_actor::handle(const msg::notice_arrived& notice) {
  const int peer = notice.peer;
  const member_info* member = view_ ? view_->member_at(peer) : nullptr;
  const std::uint64_t before = log_ ? state().index() : 0;
  try {
    if (!worker_.peers->is_member(peer) && notice.head.size != proof_for(worker_.peers->id_of(peer)))
      throw error{errc::refused, "it spoke as a rank of this job, and is none"};
    switch (const auto what = static_cast<news>(notice.head.offset)) {
      case news::log:
        if (application_) application_->early.emplace_back(peer, bytes{notice.body.begin(), notice.body.end()});
        if (is_active() && member != nullptr) log_->on_message(member->id, notice.body);
        // A leaver asks on if it has lost the neighbours that would have told it of its removal.
        if (is_active() && member == nullptr) notify(peer, news::no_member, {}, errc::closed);
        break;
      case news::resigned:
        if (is_active() && member != nullptr) log_->suspect(member->id, departure::died);
        break;
      case news::apply: on_application(peer, notice.body); break;
      case news::ping:
        if (is_active()) notify(peer, news::pong);
        if (is_active() && member == nullptr) notify(peer, news::no_member, {}, errc::closed);
        break;
      default: on_answer(peer, what, notice.head.code, notice.body);
    }
  } catch (const error& problem) {
    tell(*worker_.actor, msg::drop_peer{peer, worker_.peers->describe_loss(peer, problem.status())});
  }
  // A new entry may end the caller's wait, after which the loop need not turn again. So it is passed on at once.
  if (static_cast<news>(notice.head.offset) != news::log || (log_ && state().index() != before)) return advance();
  // After the other notices of this poll. To pass each vote on alone would flood a job that is behind already.
  if (!std::exchange(is_advance_due_, true)) tell_by_mail(*this, msg::advance_log{});
}

void membership_actor::handle(msg::advance_log /*order*/) {
  is_advance_due_ = false;
  advance();
}

}  // namespace comm::detail
