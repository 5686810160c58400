// A query is a name and an `if_missing`. A record is an `actor_name` and an interface.
#include "actors/services/name_client.hpp"

#include <boost/core/demangle.hpp>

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

name_client::name_client(const runtime& env, actor_directory& directory, control_rpc& rpc, end_watcher watch)
    : directory_{directory}, rpc_{rpc}, watch_{std::move(watch)}, table_{rpc, env.where.rank, env.where.size} {}

// This rank's own calls

async_op name_client::publish(const std::string& name, const caf::strong_actor_ptr& actor,
                              const actor_interface& offered, const completion_handler& reply) {
  check_name(name);
  if (!actor) throw error{errc::invalid_argument, "a null handle cannot be published as \"" + name + "\""};
  drop_if_ended(name);
  if (published_.contains(name)) throw error{errc::already_exists, "this rank has published \"" + name + "\""};
  const actor_name where = directory_.name_of_block(actor.get());
  byte_writer out;
  out.put_text(name);
  out.put(where);
  put_interface(out, offered);
  const bytes claim = out.take();
  published_[name] = {actor, claim, watch_(*actor->get(), name)};
  const auto on_claimed = [this, name, reply](const status& outcome, bytes_view) {
    published_[name].is_granted = outcome.ok();
    if (!outcome.ok()) published_.erase(name);
    drop_if_ended(name);
    reply(outcome, {});
  };
  return [this, name, asking = ask_server({verb::claim, claim, actor, on_claimed})] {
    asking();
    release(name);
  };
}

async_op name_client::unpublish(const std::string& name, const completion_handler& reply) {
  const auto found = published_.find(name);
  if (found == published_.end() || !found->second.is_granted)
    throw error{errc::not_found, "this rank has not published \"" + name + "\""};
  release(name);
  return ask_server({verb::ping, {}, nullptr, reply});
}

async_op name_client::lookup(int peer, const std::string& name, if_missing policy, actor_interface wanted,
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
    *found = directory_.handle_of(where);
    reply(*found ? status{} : status{errc::protocol_error, "the record of \"" + name + "\" names no actor"}, {});
  };
  return rpc_.ask(peer, verb::lookup, query.view(), on_record);
}

void name_client::drop_if_ended(const std::string& name) {
  const auto found = published_.find(name);
  if (found != published_.end() && found->second.is_granted && compat::has_ended(*found->second.actor->get()))
    release(name);
}

void name_client::release(const std::string& name) {
  published_.erase(name);
  rpc_.say(server_rank_, verb::release, bytes_of_text(name));
}

// The name server

async_op name_client::ask_server(question fresh) {
  const std::uint64_t number = ++last_question_;
  questions_[number] = std::move(fresh);
  put(number);
  return [this, number] {
    if (const auto open = questions_.extract(number)) cancel(open.mapped().asking);
  };
}

void name_client::put(std::uint64_t number) {
  const question& asked = questions_.at(number);
  rpc_.mention(asked.mentioned);
  async_op asking = rpc_.ask(server_rank_, asked.what, asked.body, [this, number](const status& end, bytes_view body) {
    if (const auto open = questions_.extract(number)) open.mapped().reply(end, body);
  });
  if (const auto open = questions_.find(number); open != questions_.end()) open->second.asking = std::move(asking);
}

void name_client::on_rank_lost(int rank) {
  table_.on_loss(rank);
  if (rank != server_rank_) return;
  while (rpc_.lost().contains(server_rank_)) ++server_rank_;
  for (const auto& [name, each] : published_) {
    if (!each.is_granted) continue;
    rpc_.mention(each.actor);
    rpc_.say(server_rank_, verb::restore, each.claim);
  }
  rpc_.say(server_rank_, verb::restored);
  for (const auto& [number, each] : questions_) {
    cancel(each.asking);
    put(number);
  }
}

// Others' calls

caf::strong_actor_ptr name_client::actor_in(bytes_view record) const {
  return directory_.handle_of(byte_reader{record}.get<actor_name>());
}

async_op name_client::serve(int peer, verb what, bytes_view body, const completion_handler& reply) {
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
      return ask_server(
          {verb::find, {body.begin(), body.end()}, nullptr, [this, reply](const status& outcome, bytes_view record) {
             if (outcome.ok()) rpc_.mention(actor_in(record));
             reply(outcome, record);
           }});
    case verb::find: {
      const std::string name = get_name();
      return table_.find(name, in.get<if_missing>() == if_missing::wait, reply);
    }
    case verb::claim: {
      const std::string name = get_name();
      return table_.claim(peer, name, in.rest(), actor_in(in.rest()), reply);
    }
    case verb::restore: {
      const std::string name = get_name();
      table_.restore(peer, name, in.rest(), actor_in(in.rest()));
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

void name_client::clear() {
  published_.clear();
  questions_.clear();
  table_.clear();
}

}  // namespace comm::detail
