// A query is a name and an `if_missing`. A record is an `actor_name` and an interface.
#include "actors/services/name_table.hpp"

#include <boost/core/demangle.hpp>

namespace comm::detail {
namespace {

constexpr std::size_t longest_name = 4096;

void check_name(const std::string& name) {
  if (name.empty() || name.size() > longest_name)
    throw error{errc::invalid_argument, "an actor's name must have 1 to " + std::to_string(longest_name) + " bytes"};
}

status not_published(const std::string& name) {
  return {errc::not_found, "this rank has not published \"" + name + "\""};
}

/// By the rules for converting CAF's handles.
status check_type(const std::string& name, const actor_interface& offered, const actor_interface& wanted) {
  const std::string actor = "the actor published as \"" + name + "\" ";
  if (offered.empty() != wanted.empty())
    return {errc::mismatch, actor + (offered.empty() ? "is not typed" : "is typed: look it up with its handle type")};
  for (const auto& line : wanted)
    if (!offered.contains(line)) return {errc::mismatch, actor + "lacks " + boost::core::demangle(line.c_str())};
  return {};
}

}  // namespace

void put_interface(byte_writer& out, const actor_interface& lines) {
  put_list(out, lines, [&](const std::string& line) { out.put_text(line); });
}

actor_interface get_interface(byte_reader& in) {
  actor_interface lines;
  get_list(in, [&] { lines.insert(in.get_text()); });
  return lines;
}

// The log

void name_table::submit(command_kind kind, bytes body, on_applied next) {
  commands_[++last_serial_] = std::move(next);
  submit_(kind, std::move(body), last_serial_);
}

void name_table::on_command(const msg::command_applied& news) {
  if (const auto open = commands_.extract(news.ticket)) open.mapped()(news);
}

void name_table::when_stable(std::uint64_t index, std::function<void()> action) {
  if (index <= stable_) return action();
  awaiting_stable_.emplace(index, std::move(action));
}

void name_table::on_stable(std::uint64_t index) {
  stable_ = index;
  while (!awaiting_stable_.empty() && awaiting_stable_.begin()->first <= index)
    awaiting_stable_.extract(awaiting_stable_.begin()).mapped()();
}

void name_table::on_entry(const msg::entry_applied& entry) {
  view_ = entry.view;
  const std::uint64_t index = entry.changes->index;
  for (const auto& change : entry.changes->names) {
    const std::string& name = change.first;
    if (const auto old = names_.extract(name)) {
      if (const int owner = old.mapped().imported_from; owner >= 0)
        tell(*worker_.actor, msg::confirm_imports{owner, entry.hold});
      freed_[name] = index;
      when_stable(index, [this, name, index] {
        if (const auto last = freed_.find(name); last != freed_.end() && last->second == index) freed_.erase(last);
      });
    }
    if (change.second.holder != no_member) names_[name] = {change.second};
  }
  for (const auto& [name, holding] : entry.changes->names) {
    if (const auto own = published_.find(name); own != published_.end() && own->second.awaits_release) claim(name);
    consider_all(name);
  }
}

void name_table::on_majority(bool is_with_majority) {
  is_with_majority_ = is_with_majority;
  std::vector<query_key> waiting;
  for (const auto& [key, each] : queries_) waiting.push_back(key);
  for (const query_key& key : waiting) consider(key);
}

void name_table::clear() {
  published_.clear();
  queries_.clear();
  commands_.clear();
  awaiting_stable_.clear();
}

// Publishing

async_op name_table::publish(const std::string& name, const caf::strong_actor_ptr& actor,
                             const actor_interface& offered, const completion_handler& reply) {
  check_name(name);
  if (!actor) throw error{errc::invalid_argument, "a null handle cannot be published as \"" + name + "\""};
  drop_if_ended(name);
  if (published_.contains(name)) throw error{errc::already_exists, "this rank has published \"" + name + "\""};
  byte_writer out;
  out.put_text(name);
  out.put(worker_.directory->name_of_block(actor.get()));
  put_interface(out, offered);
  if (out.view().size() > command::longest_body)
    throw error{errc::invalid_argument, "the interface of the actor \"" + name + "\" has over 128 KiB of text"};
  export_table* exports = compat::is_proxy(*actor->get()) ? nullptr : &worker_.directory->exports();
  const std::uint64_t serial = ++last_serial_;
  published_[name] = {
      serial, actor, std::make_shared<export_table::pin>(exports, actor), out.take(), watch_(*actor->get(), name),
      reply};
  claim(name);
  return [this, name, serial] {
    if (find_own(name, serial) != nullptr) release(name);
  };
}

name_table::publication* name_table::find_own(const std::string& name, std::uint64_t serial) {
  const auto found = published_.find(name);
  return found != published_.end() && found->second.serial == serial ? &found->second : nullptr;
}

void name_table::claim(const std::string& name) {
  publication& own = published_.at(name);
  own.awaits_release = false;
  submit(command_kind::claim, own.claim, [this, name, serial = own.serial](const msg::command_applied& result) {
    if (!result.is_granted) return on_denied(name, serial);
    const auto freed = freed_.find(name);
    when_stable(freed != freed_.end() ? freed->second : 0, [this, name, serial] {
      publication* granted = find_own(name, serial);
      if (granted == nullptr) return;
      const completion_handler reply = std::exchange(granted->reply, {});
      if (granted->unpublishers.empty())
        drop_if_ended(name);
      else
        release(name);
      reply({}, {});
    });
  });
}

void name_table::on_denied(const std::string& name, std::uint64_t serial) {
  if (find_own(name, serial) == nullptr) return;
  const auto known = names_.find(name);
  if (known == names_.end()) return claim(name);
  // Its actor may have ended, or its rank may have died, without the log knowing yet.
  const int holder = view_->peer_of(known->second.holding.holder);
  const auto on_checked = [this, name, serial, holder, since = known->second.holding.since](const status& outcome,
                                                                                            bytes_view) {
    publication* own = find_own(name, serial);
    if (own == nullptr) return;
    if (outcome.ok()) {
      const publication denied = std::move(published_.extract(name).mapped());
      denied.reply({errc::already_exists, worker_.peers->name_of(holder) + " has published \"" + name + "\""}, {});
      for (const auto& each : denied.unpublishers) each(not_published(name), {});
      return;
    }
    const auto now = names_.find(name);
    own->awaits_release = true;
    if (now == names_.end() || now->second.holding.since != since) claim(name);
  };
  rpc_.ask(holder, verb::find, bytes_of_text(name), on_checked);
}

async_op name_table::unpublish(const std::string& name, const completion_handler& reply) {
  const auto found = published_.find(name);
  if (found == published_.end()) {
    reply(not_published(name), {});
    return {};
  }
  found->second.unpublishers.push_back(reply);
  if (!found->second.reply) release(name);
  return {};
}

void name_table::drop_if_ended(const std::string& name) {
  const auto found = published_.find(name);
  if (found != published_.end() && !found->second.reply && compat::has_ended(*found->second.actor->get()))
    release(name);
}

void name_table::release(const std::string& name) {
  byte_writer out;
  out.put_text(name);
  publication own = std::move(published_.extract(name).mapped());
  const auto finish = [pin = own.pin, unpublishers = std::move(own.unpublishers)] {
    for (const auto& each : unpublishers) each({}, {});
  };
  submit(command_kind::release, out.take(),
         [this, finish](const msg::command_applied& result) { when_stable(result.index, finish); });
}

// Finding

async_op name_table::lookup(int peer, const std::string& name, if_missing policy, actor_interface wanted,
                            actor_slot found, const completion_handler& reply) {
  check_name(name);
  byte_writer query;
  query.put_text(name);
  query.put(policy);
  const auto on_record = [this, name, reply, wanted = std::move(wanted), found = std::move(found)](
                             const status& outcome, bytes_view record) {
    if (!outcome.ok()) return reply(outcome, {});
    byte_reader in{record};
    const auto where = in.get<actor_name>();
    const status fit = check_type(name, get_interface(in), wanted);
    if (!in.ok()) return reply({errc::protocol_error, "the record of \"" + name + "\" is cut short"}, {});
    if (!fit.ok()) return reply(fit, {});
    *found = worker_.directory->handle_of(where);
    reply(*found ? status{} : status{errc::protocol_error, "the record of \"" + name + "\" names no actor"}, {});
  };
  return rpc_.ask(peer, verb::lookup, query.view(), on_record);
}

caf::strong_actor_ptr name_table::resolve(const std::string& name, known_name& known) {
  caf::strong_actor_ptr actor;
  if (known.holding.holder == view_->self) {
    if (const auto own = published_.find(name); own != published_.end()) actor = own->second.actor;
  } else if (!rpc_.lost().contains(view_->peer_of(known.holding.holder))) {
    const auto where = byte_reader{known.holding.record}.get<actor_name>();
    actor = worker_.directory->handle_of(where);
    if (actor && compat::is_proxy(*actor->get())) known.imported_from = worker_.peers->find(where.worker);
  }
  return actor && !compat::has_ended(*actor->get()) ? actor : nullptr;
}

void name_table::consider(const query_key& key) {
  const auto open = queries_.find(key);
  if (open == queries_.end() || open->second.is_asking || !is_with_majority_) return;
  query& asked = open->second;
  const std::string& name = key.first;
  if (const auto known = names_.find(name); known != names_.end() && known->second.holding.since != asked.disowned) {
    const name_holding& holding = known->second.holding;
    const int owner = worker_.peers->find(byte_reader{holding.record}.get<actor_name>().worker);
    // Only its publisher can tell this rank how to reach an actor outside the job.
    if (holding.holder != view_->self && (owner < 0 || !worker_.peers->is_member(owner)))
      return ask_holder(key, holding);
    if (caf::strong_actor_ptr actor = resolve(name, known->second)) {
      rpc_.mention(std::move(actor));
      return queries_.extract(open).mapped().reply({}, holding.record);
    }
  }
  if (asked.waits) return;
  if (asked.is_current)
    return queries_.extract(open).mapped().reply({errc::not_found, "no actor is published as \"" + name + "\""}, {});
  asked.is_asking = true;
  submit(command_kind::nothing, {}, [this, key](const msg::command_applied&) {
    const auto same = queries_.find(key);
    if (same == queries_.end()) return;
    same->second.is_asking = false;
    same->second.is_current = true;
    consider(key);
  });
}

void name_table::ask_holder(const query_key& key, const name_holding& holding) {
  queries_.at(key).is_asking = true;
  const auto on_answer = [this, key, since = holding.since](const status& outcome, bytes_view record) {
    const auto same = queries_.find(key);
    if (same == queries_.end()) return;
    if (outcome.ok()) {
      rpc_.mention(worker_.directory->handle_of(byte_reader{record}.get<actor_name>()));
      return queries_.extract(same).mapped().reply({}, record);
    }
    same->second.is_asking = false;
    same->second.disowned = since;
    consider(key);
  };
  rpc_.ask(view_->peer_of(holding.holder), verb::find, bytes_of_text(key.first), on_answer);
}

void name_table::consider_all(const std::string& name) {
  std::vector<query_key> waiting;
  for (auto at = queries_.lower_bound({name, 0}); at != queries_.end() && at->first.first == name; ++at)
    waiting.push_back(at->first);
  for (const query_key& key : waiting) consider(key);
}

async_op name_table::serve(verb what, bytes_view body, const completion_handler& reply) {
  if (what == verb::find) {
    const std::string name = text_of(body);
    drop_if_ended(name);
    const auto own = published_.find(name);
    if (own == published_.end()) throw error{errc::not_found, "this rank has not published that name"};
    byte_reader claimed{own->second.claim};
    claimed.get_text();
    rpc_.mention(own->second.actor);
    reply({}, claimed.rest());
    return {};
  }
  if (what != verb::lookup) throw error{errc::protocol_error, "this libcomm knows no such question"};
  byte_reader in{body};
  const query_key key{in.get_text(), ++last_serial_};
  check_name(key.first);
  if (in.rest().size() != sizeof(if_missing)) throw error{errc::protocol_error, "the query is malformed"};
  queries_[key] = {reply, in.get<if_missing>() == if_missing::wait};
  consider(key);
  return [this, key] { queries_.erase(key); };
}

}  // namespace comm::detail
