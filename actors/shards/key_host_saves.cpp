// A save goes to the disk, if there is one, and then to the shard's followers. So no rank's copy is ahead of the disk.
// A key has one write under way; the saves that come meanwhile share the next.
#include "actors/shards/key_host.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {

// Loading

void key_host::load(key_slot& slot) {
  const known_kind& kind = *slot.kind;
  const bytes_view data = copies_.find(slot.shard, slot.label);
  if (data.empty() && kind.store != nullptr) {
    slot.load = key_slot::loading::under_way;
    return kind.store->read(kind.options().name, std::string{key_in(slot.label)},
                            [orders = port_.home.orders, label = std::string{slot.label}](const status& outcome,
                                                                                          std::optional<bytes> found) {
                              tell(orders, msg::record_read{label, outcome, std::move(found)});
                            });
  }
  const bool may_be_lost = port_.place_of(slot.shard).lost_at > kind.since && !kind.declared->layout.empty();
  if (data.empty() && may_be_lost && !kind.options().starts_anew_if_lost)
    return refuse(slot,
                  {errc::peer_lost, "the state of " + describe_label(slot.label) +
                                        " is lost, because both of its ranks died (a directory would keep it)"},
                  false);
  adopt(slot, data);
}

void key_host::on_read(msg::record_read&& news) {
  key_slot& slot = *find_slot(news.label);
  slot.load = key_slot::loading::needed;
  if (news.outcome.ok())
    adopt(slot, news.record ? bytes_view{*news.record} : bytes_view{});
  else
    refuse(slot, {news.outcome.code(), "cannot load " + describe_label(slot.label) + ": " + news.outcome.message()},
           true);
  advance(slot);
}

void key_host::adopt(key_slot& slot, bytes_view data) try {
  slot.saved = record::decode(data);
  slot.load = key_slot::loading::done;
} catch (const error& problem) {
  refuse(slot, {problem.code(), "cannot load " + describe_label(slot.label) + ": " + problem.what()}, true);
}

// Saving

void key_host::on_save(msg::save_state&& order) {
  if (const auto found = activations_.find(order.activation); found != activations_.end())
    keep(*found->second, std::move(order.state));
}

void key_host::keep(key_slot& slot, std::optional<bytes> state) {
  if (!slot.spoiled.ok()) return;
  slot.saved.state = std::move(state);
  slot.is_dirty = true;
  if (slot.repeatable && slot.saved.find(slot.repeatable->call) == nullptr)
    slot.saved.add(*slot.repeatable, *port_.view->members);
  write(slot);
}

/// For an actor that has ended well.
void key_host::keep_changes(key_slot& slot) try {
  bytes state = encode_state(*slot.cell);
  if (state != (slot.saved.state ? *slot.saved.state : slot.kind->first_state)) keep(slot, std::move(state));
} catch (const std::exception& problem) {
  const status cause = status_of(problem, errc::unknown_type);
  port_.directory().report_loss({cause.code(), "cannot save " + describe_label(slot.label) + ": " + cause.message()},
                                true);
}

void key_host::write(key_slot& slot) {
  if (!slot.is_dirty || slot.is_writing || (slot.repeatable && slot.after_next_write.empty())) return;
  slot.is_dirty = false;
  slot.is_writing = true;
  ++held_;
  slot.written = slot.saved.encode(scratch_);
  slot.after_write.swap(slot.after_next_write);
  if (slot.kind->store == nullptr) return replicate(slot);
  slot.kind->store->write(change_for(slot, slot.written),
                          [orders = port_.home.orders, label = std::string{slot.label}](const status& outcome) {
                            tell(orders, msg::record_written{label, outcome});
                          });
}

state_change key_host::change_for(const key_slot& slot, const bytes& data) const {
  return {slot.kind->options().name, std::string{key_in(slot.label)}, data.empty() ? std::nullopt : std::optional{data},
          slot.shard, shards_[slot.shard].epoch};
}

void key_host::on_written(const msg::record_written& news) {
  key_slot& slot = *find_slot(news.label);
  if (news.outcome.ok()) {
    replicate(slot);
    write(slot);
  } else {
    spoil(slot, news.outcome);
  }
  advance(slot);
}

void key_host::replicate(key_slot& slot) {
  slot.is_writing = false;
  --held_;
  const bytes data = std::move(slot.written);
  if (!port_.is_ending()) copies_.save(slot.shard, slot.label, data);
  for (waiter& each : slot.after_write) copies_.when_acknowledged(slot.shard, std::move(each));
  slot.after_write.clear();
}

void key_host::spoil(key_slot& slot, const status& cause) {
  const status reason{cause.code(), "cannot save " + describe_label(slot.label) + ": " + cause.message()};
  if (slot.after_write.empty() && slot.after_next_write.empty()) port_.directory().report_loss(reason, true);
  slot.is_writing = slot.is_dirty = false;
  --held_;
  for (auto* waiters : {&slot.after_write, &slot.after_next_write})
    for (const waiter& each : std::exchange(*waiters, {})) each(reason);
  slot.load = key_slot::loading::needed;
  if (!slot.actor) return fail_calls(slot, reason);
  slot.spoiled = reason;
  stop(slot, caf::message_priority::high);
}

void key_host::write_all() {
  for (const hosted_shard& each : shards_)
    for (const auto& [label, slot] : each.slots)
      if (slot.is_dirty && slot.kind->store != nullptr)
        slot.kind->store->write(change_for(slot, slot.saved.encode(scratch_)), [](const status& /*outcome*/) {});
}

// Waiting

void key_host::when_saved(std::uint64_t activation, waiter then) {
  const auto found = activations_.find(activation);
  if (found == activations_.end()) return then({errc::closed, "the actor that this state belongs to has ended"});
  when_acknowledged(*found->second, std::move(then));
}

void key_host::when_acknowledged(key_slot& slot, waiter then) {
  if (!slot.spoiled.ok()) return then(slot.spoiled);
  if (!slot.is_dirty && !slot.is_writing) return copies_.when_acknowledged(slot.shard, std::move(then));
  (slot.is_dirty ? slot.after_next_write : slot.after_write).push_back(std::move(then));
  write(slot);
}

}  // namespace comm::detail
