#include "actors/services/name_server.hpp"

#include <algorithm>

namespace comm::detail {

name_server::name_server(control_rpc& rpc, int rank, int size) : rpc_{rpc} {
  if (rank == 0) return;
  for (int each = 0; each < size; ++each) awaited_.insert(awaited_.end(), each);
}

async_op name_server::claim(int owner, const std::string& name, bytes_view record, caf::strong_actor_ptr actor,
                            completion_handler reply) {
  return add(name, {std::move(reply), entry{owner, {record.begin(), record.end()}, std::move(actor)}});
}

async_op name_server::find(const std::string& name, bool waits, completion_handler reply) {
  return add(name, {std::move(reply), std::nullopt, waits});
}

async_op name_server::add(const std::string& name, query fresh) {
  const query_key key{name, ++last_serial_};
  queries_[key] = std::move(fresh);
  consider(key);
  return [this, key] { queries_.erase(key); };
}

void name_server::consider(const query_key& key) {
  const auto open = queries_.find(key);
  if (!awaited_.empty() || open == queries_.end() || open->second.is_checking) return;
  const std::string& name = key.first;
  const auto holder = names_.find(name);
  const bool is_taken = holder != names_.end();
  if (is_taken && open->second.vouched_for != holder->second.serial) {
    open->second.is_checking = true;
    rpc_.ask(holder->second.owner, verb::check, bytes_of_text(name),
             [this, key, serial = holder->second.serial](const status&, bytes_view) {
               const auto checked = queries_.find(key);
               if (checked == queries_.end()) return;
               checked->second.is_checking = false;
               checked->second.vouched_for = serial;
               consider(key);
             });
    return;
  }
  if (!is_taken && open->second.waits) return;
  query asked = std::move(queries_.extract(open).mapped());
  if (!asked.claimed) {
    if (is_taken) {
      rpc_.mention(holder->second.actor);
      return asked.reply({}, holder->second.record);
    }
    return asked.reply({errc::not_found, "no actor is published as \"" + name + "\""}, {});
  }
  if (is_taken)
    return asked.reply(
        {errc::already_exists, "rank " + std::to_string(holder->second.owner) + " has published \"" + name + "\""}, {});
  asked.reply({}, {});
  grant(name, std::move(*asked.claimed));
}

void name_server::grant(const std::string& name, entry holder) {
  holder.serial = ++last_serial_;
  names_[name] = std::move(holder);
  std::vector<query_key> waiting;
  for (auto at = queries_.lower_bound({name, 0}); at != queries_.end() && at->first.first == name; ++at)
    waiting.push_back(at->first);
  for (const auto& key : waiting) consider(key);
}

void name_server::release(int owner, const std::string& name) {
  if (const auto found = names_.find(name); found != names_.end() && found->second.owner == owner) names_.erase(found);
}

void name_server::restore(int owner, const std::string& name, bytes_view record, caf::strong_actor_ptr actor) {
  grant(name, {owner, {record.begin(), record.end()}, std::move(actor)});
}

void name_server::stop_awaiting(int rank) {
  if (awaited_.erase(rank) == 0 || !awaited_.empty()) return;
  std::vector<query_key> waiting;
  for (const auto& [key, each] : queries_) waiting.push_back(key);
  std::ranges::sort(waiting, {}, &query_key::second);
  for (const auto& key : waiting) consider(key);
}

void name_server::on_loss(int rank) {
  std::erase_if(names_, [rank](const auto& each) { return each.second.owner == rank; });
  std::erase_if(queries_,
                [rank](const auto& each) { return each.second.claimed && each.second.claimed->owner == rank; });
  stop_awaiting(rank);
}

void name_server::clear() {
  names_.clear();
  queries_.clear();
}

}  // namespace comm::detail
