// A query is a name and an `if_missing`. A record is an `actor_name` and an interface.
#include "actors/services/name_desk.hpp"

#include <boost/core/demangle.hpp>

#include "actors/node/node.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_name = 4096;

void check_name(const std::string& name) {
  if (name.empty() || name.size() > longest_name)
    throw error{errc::invalid_argument, "an actor's name must have 1 to " + std::to_string(longest_name) + " bytes"};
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
  out.put(static_cast<std::uint32_t>(lines.size()));
  for (const auto& line : lines) out.put_text(line);
}

actor_interface get_interface(byte_reader& in) {
  actor_interface lines;
  for (auto left = in.get<std::uint32_t>(); left != 0 && in.ok(); --left) lines.insert(in.get_text());
  return lines;
}

name_desk::name_desk(node& home, switchboard& board, end_watcher watch)
    : node_{home}, board_{board}, watch_{std::move(watch)}, table_{board, home.where().rank, home.where().size} {}

// This rank's own calls

undo name_desk::publish(const std::string& name, const caf::strong_actor_ptr& actor, const actor_interface& offered,
                        const answer& reply) {
  check_name(name);
  if (!actor) throw error{errc::invalid_argument, "a null handle cannot be published as \"" + name + "\""};
  drop_if_ended(name);
  if (published_.contains(name)) throw error{errc::already_exists, "this rank has published \"" + name + "\""};
  const actor_name where = node_.actors().name_of(actor.get());
  byte_writer out;
  out.put_text(name);
  out.put(where);
  put_interface(out, offered);
  const bytes claim = out.take();
  published_[name] = {actor, claim, where.worker};
  watch_(*actor->get(), name);
  const auto on_verdict = [this, name, reply](const status& outcome, bytes_view) {
    published_[name].is_granted = outcome.ok();
    if (!outcome.ok()) published_.erase(name);
    drop_if_ended(name);
    reply(outcome, {});
  };
  return [this, name, asking = ask_registrar({verb::claim, claim, where.worker, on_verdict})] {
    asking();
    release(name);
  };
}

undo name_desk::unpublish(const std::string& name, const answer& reply) {
  const auto found = published_.find(name);
  if (found == published_.end() || !found->second.is_granted)
    throw error{errc::not_found, "this rank has not published \"" + name + "\""};
  release(name);
  return ask_registrar({verb::ping, {}, 0, reply});
}

undo name_desk::lookup(int peer, const std::string& name, if_missing policy, actor_interface wanted, actor_slot found,
                       const answer& reply) {
  check_name(name);
  byte_writer query;
  query.put_text(name);
  query.put(policy);
  const auto on_record = [this, name, reply, wanted = std::move(wanted), found = std::move(found)](
                             const status& outcome, bytes_view record) {
    if (!outcome.ok()) return reply(outcome, {});
    byte_reader in{record};
    const auto where = in.get<actor_name>();
    const status verdict = check_type(name, get_interface(in), wanted);
    if (!in.ok()) return reply({errc::protocol_error, "the record of \"" + name + "\" is cut short"}, {});
    if (!verdict.ok()) return reply(verdict, {});
    *found = node_.actors().handle_of(where);
    reply(*found ? status{} : status{errc::not_found, "the actor published as \"" + name + "\" has ended"}, {});
  };
  return board_.ask(peer, verb::lookup, query.view(), on_record);
}

void name_desk::drop_if_ended(const std::string& name) {
  const auto found = published_.find(name);
  if (found != published_.end() && found->second.is_granted && compat::has_ended(*found->second.actor->get()))
    release(name);
}

void name_desk::release(const std::string& name) {
  published_.erase(name);
  board_.say(registrar_rank_, verb::release, bytes_of_text(name));
}

// The registrar

undo name_desk::ask_registrar(question fresh) {
  const std::uint64_t number = ++last_question_;
  questions_[number] = std::move(fresh);
  put(number);
  return [this, number] {
    if (const auto open = questions_.extract(number)) call_off(open.mapped().asking);
  };
}

void name_desk::put(std::uint64_t number) {
  const question& asked = questions_.at(number);
  node_.introductions().mention(asked.mentioned);
  undo asking = board_.ask(registrar_rank_, asked.what, asked.body, [this, number](const status& end, bytes_view body) {
    if (const auto open = questions_.extract(number)) open.mapped().reply(end, body);
  });
  if (const auto open = questions_.find(number); open != questions_.end()) open->second.asking = std::move(asking);
}

void name_desk::on_rank_lost(int rank) {
  table_.on_loss(rank);
  if (rank != registrar_rank_) return;
  while (board_.lost().contains(registrar_rank_)) ++registrar_rank_;
  for (const auto& [name, each] : published_) {
    if (!each.is_granted) continue;
    node_.introductions().mention(each.worker);
    board_.say(registrar_rank_, verb::restore, each.claim);
  }
  board_.say(registrar_rank_, verb::restored);
  for (const auto& [number, each] : questions_) {
    call_off(each.asking);
    put(number);
  }
}

// Others' calls

answer name_desk::introducing(const answer& reply) {
  return [this, reply](const status& outcome, bytes_view record) {
    if (outcome.ok()) node_.introductions().mention(byte_reader{record}.get<actor_name>().worker);
    reply(outcome, record);
  };
}

undo name_desk::serve(int peer, verb what, bytes_view body, const answer& reply) {
  byte_reader in{body};
  const auto get_name = [&] {
    std::string name = in.get_text();
    check_name(name);
    return name;
  };
  switch (what) {
    case verb::lookup:
      get_name();
      if (in.rest().size() != sizeof(if_missing)) throw error{errc::protocol_error, "the query is malformed"};
      return ask_registrar({verb::find, {body.begin(), body.end()}, 0, introducing(reply)});
    case verb::find: {
      const std::string name = get_name();
      return table_.find(name, in.get<if_missing>() == if_missing::wait, introducing(reply));
    }
    case verb::claim: {
      const std::string name = get_name();
      return table_.claim(peer, name, in.rest(), reply);
    }
    case verb::restore: {
      const std::string name = get_name();
      table_.restore(peer, name, in.rest());
      break;
    }
    case verb::restored: table_.stop_awaiting(peer); break;
    case verb::release: table_.release(peer, text_of(body)); break;
    case verb::check:
      drop_if_ended(text_of(body));
      reply({}, {});
      break;
    default: throw error{errc::protocol_error, "this libcomm knows no such question"};
  }
  return {};
}

void name_desk::clear() {
  published_.clear();
  questions_.clear();
}

}  // namespace comm::detail
