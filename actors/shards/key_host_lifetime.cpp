// How keyed actors start, fail, and are put away.
#include "actors/caf/continuation_table.hpp"
#include "actors/caf/mailbox.hpp"
#include "actors/caf/responses.hpp"
#include "actors/shards/key_host.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration shortest_sweep_interval = 10ms;
/// How many slots a sweep looks at: after a new one has come, and by its timer.
constexpr std::size_t short_sweep = 4;
constexpr std::size_t long_sweep = 4096;

}  // namespace

// Starting

void key_host::activate(key_slot& slot) {
  const keyed_kind& kind = *slot.kind->declared;
  const auto cell = kind.make_state();
  cell->home = port_.home.shared_from_this();
  cell->activation = ++last_number_;
  cell->key = key_in(slot.label);
  try {
    if (slot.saved.state) decode_state(*cell, *slot.saved.state);
  } catch (const std::exception& problem) {
    return refuse(slot,
                  {errc::mismatch, "cannot load " + describe_label(slot.label) +
                                       ": its saved state does not fit its type (" + problem.what() + ")"},
                  true);
  }
  slot.actor = kind.spawn(port_.env().system(), cell);
  slot.cell = cell;
  slot.activation = cell->activation;
  slot.must_run = false;
  activations_.emplace(slot.activation, &slot);
  caf::abstract_actor& actor = *slot.actor->get();
  // Elsewhere it may be running already.
  if (port_.env().host->owns_system() && !compat::has_own_thread(actor))
    static_cast<caf::scheduled_actor&>(actor).set_exception_handler(compat::reason_for);
  actor.attach_functor([orders = port_.home.orders, activation = slot.activation](const caf::error& reason) {
    tell_by_mail(orders, msg::activation_ended{activation, reason});
  });
}

void key_host::start_singleton(known_kind& kind) {
  const std::string label = label_for(kind.options().name, {});
  const shard_id shard = shard_of(label);
  if (!kind.declared->is_singleton || shards_[shard].epoch == 0 || shards_[shard].epoch == kind.started_in) return;
  kind.started_in = shards_[shard].epoch;
  key_slot& slot = slot_for(shard, label);
  slot.must_run = !slot.actor;
  advance(slot);
}

bool key_host::may_restart(key_slot& slot) {
  const keyed_options& options = slot.kind->options();
  const time_point now = port_.now();
  std::erase_if(slot.failures, [&](time_point each) { return now - each >= options.restart_period; });
  if (slot.failures.size() <= options.restarts) return true;
  const bool must_run = std::exchange(slot.must_run, false);
  refuse(slot,
         {errc::aborted, describe_label(slot.label) + " has failed " + std::to_string(slot.failures.size()) +
                             " times within " + format_duration(options.restart_period) +
                             ", and is not started again yet; the last failure: " + slot.last_failure.message()},
         false);
  slot.must_run = must_run;
  return false;
}

// Ending

void key_host::on_ended(const msg::activation_ended& news) {
  key_slot& slot = *activations_.extract(news.activation).mapped();
  const bool was_stopped =
      slot.is_stopping && (news.reason == caf::exit_reason::user_shutdown || news.reason == caf::exit_reason::kill);
  const bool has_failed = compat::is_failure(news.reason) && !was_stopped;
  if (!slot.spoiled.ok())
    fail_calls(slot, slot.spoiled);
  else if (slot.is_cut_off)
    fail_calls(slot, cut_off_by_move(slot));
  else if (!has_failed && port_.is_with_majority)
    keep_changes(slot);
  slot.actor = nullptr;
  slot.cell = nullptr;
  slot.is_stopping = slot.is_cut_off = false;
  slot.must_run = slot.kind->declared->is_singleton && (has_failed || was_stopped);
  if (const status spoiled = std::exchange(slot.spoiled, {}); has_failed || !spoiled.ok())
    note_failure(slot, has_failed ? to_status(news.reason) : spoiled);
  write(slot);
  advance(slot);
}

void key_host::note_failure(key_slot& slot, status reason) {
  const keyed_options& options = slot.kind->options();
  port_.env().log.warning(describe_label(slot.label) + " has failed: " + reason.message());
  slot.last_failure = std::move(reason);
  slot.failures.push_back(port_.now());
  // By then a singleton may start again, and any other slot has nothing left to remember.
  port_.run_after(bounded(options.restart_period), [this, label = std::string{slot.label}, when = port_.now()] {
    key_slot* same = find_slot(label);
    if (same == nullptr) return;
    std::erase_if(same->failures, [&](time_point each) { return each <= when; });
    advance(*same);
  });
}

void key_host::stop(key_slot& slot, caf::message_priority priority) {
  slot.is_stopping = true;
  // The second is for an actor that handles exit messages itself.
  for (const auto reason : {caf::exit_reason::user_shutdown, caf::exit_reason::kill})
    compat::deliver(*slot.actor->get(),
                    compat::make_element(nullptr, caf::make_message_id(priority), caf::exit_msg{{}, reason}));
}

bool key_host::is_at_work(const key_slot& slot) {
  return slot.actor && !compat::mailbox_of(*slot.actor->get()).is_idle;
}

bool key_host::is_waiting(const key_slot& slot) const {
  if (slot.open_calls != 0) return true;
  if (!slot.actor) return false;
  caf::abstract_actor& actor = *slot.actor->get();
  if (unfinished_handlers(actor) != 0 || compat::mailbox_of(actor).skipped != 0) return true;
  if (!port_.env().host->lives_on_loop(actor)) return false;
  const auto requests = compat::handled_requests(static_cast<caf::scheduled_actor&>(actor), 0);
  return !requests.empty() && *requests.begin() < compat::request_number(caf::message_id{compat::held_wakeup_id});
}

key_host::drained key_host::drain(shard_id shard, duration waited) {
  hosted_shard& hosted = shards_[shard];
  hosted.is_frozen = true;
  drained result = drained::done;
  for (auto& [label, slot] : hosted.slots) {
    hosted.waiting.splice(hosted.waiting.begin(), slot.queue);
    if (slot.is_vacant()) continue;
    const bool works = is_at_work(slot);
    const bool waits = !works && is_waiting(slot);
    const bool is_overdue = waited >= slot.kind->options().move_timeout;
    result = std::max(result, waits && !is_overdue ? drained::stuck : drained::working);
    if (!slot.actor) {
      if (is_overdue) fail_calls(slot, cut_off_by_move(slot));
      write(slot);
    } else if (waits && is_overdue) {
      slot.is_cut_off = true;
      stop(slot, caf::message_priority::high);
    } else if (!slot.is_stopping && (works ? is_overdue : !waits)) {
      slot.is_cut_off = works;
      stop(slot, caf::message_priority::normal);
    }
  }
  return result;
}

// Putting away

void key_host::touch(key_slot& slot) {
  if (slot.kind->declared->is_singleton) return;
  usage& used = usages_[slot.kind];
  slot.last_used = port_.now();
  const bool is_new = !slot.is_linked();
  if (!is_new) slot.unlink();
  used.slots.push_back(slot);
  if (!is_new) return;
  if (++used.count > slot.kind->options().most_living)
    sweep(*slot.kind, short_sweep);
  else if (used.next_sweep == time_point::max())
    plan_sweep(*slot.kind);
}

void key_host::unlist(key_slot& slot) {
  if (!slot.is_linked()) return;
  slot.unlink();
  --usages_[slot.kind].count;
}

void key_host::sweep(known_kind& kind, std::size_t most_tries) {
  usage& used = usages_[&kind];
  const time_point now = port_.now();
  for (std::size_t left = std::min(most_tries, used.count); left != 0; --left) {
    key_slot& oldest = used.slots.front();
    if (used.count <= kind.options().most_living && now - oldest.last_used < kind.options().idle_time) break;
    if (!oldest.queue.empty() || is_at_work(oldest) || is_waiting(oldest)) {
      oldest.unlink();
      oldest.last_used = now;
      used.slots.push_back(oldest);
      continue;
    }
    unlist(oldest);
    if (oldest.actor && !oldest.is_stopping) stop(oldest, caf::message_priority::normal);
  }
  plan_sweep(kind);
}

void key_host::plan_sweep(known_kind& kind) {
  usage& used = usages_[&kind];
  if (used.count == 0) return;
  const time_point now = port_.now();
  const time_point due = used.count > kind.options().most_living
                             ? now
                             : after(used.slots.front().last_used, bounded(kind.options().idle_time));
  const time_point when = std::max(due, now + shortest_sweep_interval);
  if (when >= used.next_sweep) return;
  used.next_sweep = when;
  port_.run_after(when - now, [this, &kind, &used, when] {
    if (used.next_sweep != when) return;
    used.next_sweep = time_point::max();
    sweep(kind, long_sweep);
  });
}

}  // namespace comm::detail
