// The public calls, which hand their work to the rank's shard actor.
#include "actors/shards/shard_actor.hpp"
#include "actors/shards/stand_ins.hpp"

namespace comm::detail {
namespace {

keyed_home& home_of(const team& members) {
  worker_frontend& frontend = worker_frontend::of(members);
  frontend.enter();
  return *frontend.rank.keys;
}

void check_name(const std::string& name) {
  if (name.empty() || name.size() > longest_kind_name || name.find('\0') != std::string::npos)
    throw error{errc::invalid_argument, "the name of a kind of keyed actor must have 1 to 255 bytes, and no zero"};
}

template <class Message>
pending<void> ask_shards(const keyed_home& home, std::string doing, Message message) {
  return pending<void>{operation<done>{make_actor_task(home.world, *home.server, std::move(doing), std::move(message))},
                       {}};
}

}  // namespace

keyed_target target_for(const team& members, std::shared_ptr<const client_link> link, std::string kind) {
  check_name(kind);
  return {home_of(members).shared_from_this(), std::move(link), std::move(kind)};
}

void declare_kind(const team& members, keyed_kind kind) {
  keyed_home& home = home_of(members);
  if (const std::lock_guard lock{home.mutex}; !home.declared.insert(kind.options.name).second)
    throw error{errc::already_exists, "this rank has declared the keyed actors \"" + kind.options.name + "\" before"};
  tell(home.orders, msg::add_kind{std::move(kind)});
}

std::shared_ptr<const client_link> open_link(const team& members, std::vector<std::string> addresses, std::string key,
                                             duration patience) {
  if (addresses.empty()) throw error{errc::invalid_argument, "a keyed_client needs at least one address"};
  return std::make_shared<client_link>(
      client_link{++home_of(members).links, std::move(addresses), std::move(key), patience});
}

caf::strong_actor_ptr keyed_target::handle_for(std::string_view key, delivery_promise promise) const {
  if (key.size() > longest_key)
    throw error{errc::invalid_argument, "a key may have 4096 bytes, and this one has " + std::to_string(key.size())};
  std::string address;
  address.reserve(kind.size() + key.size() + 2);
  address.append(1, static_cast<char>(promise)).append(kind).append(1, '\0').append(key);
  return keyed_handle::make(std::move(address), *home, link);
}

pending<void> keyed_target::ready() const {
  if (link) throw error{errc::invalid_argument, "a client runs no keyed actors, so it has none to be ready for"};
  return ask_shards(*home, "declaring the keyed actors \"" + kind + "\"", msg::await_kind{{}, kind});
}

std::optional<std::string> key_behind(const caf::strong_actor_ptr& handle) {
  if (key_handle::behind(handle) == nullptr) return std::nullopt;
  return std::string{key_in(keyed_handle::of(handle).label())};
}

void state_cell::save() {
  tell(home->orders, msg::save_state{activation, encode_state(*this)});
}

void state_cell::erase() {
  reset();
  tell(home->orders, msg::save_state{activation, std::nullopt});
}

pending<void> state_cell::saved() const {
  return ask_shards(*home, "saving a keyed actor's state", msg::await_saves{{}, activation});
}

}  // namespace comm::detail
