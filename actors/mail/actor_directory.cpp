#include "actors/mail/actor_directory.hpp"

#include "actors/mail/proxy.hpp"
#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "actors/node/worker_actor.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t remembered_endings = 1024;
constexpr std::uint64_t logged_losses = 3;
constexpr std::size_t largest_kept_scratch = std::size_t{1} << 20;

proxy& as_proxy(const caf::strong_actor_ptr& handle) {
  return *static_cast<proxy*>(handle->get());
}

}  // namespace

type_table& actor_directory::types() {
  if (!types_) {
    types_.emplace(node_.host().system());
    if (user_types_) user_types_(*types_);
  }
  return *types_;
}

encoder& actor_directory::scratch() {
  if (!scratch_ || scratch_->out.view().size() > largest_kept_scratch)
    scratch_.emplace(*this, std::clamp<std::size_t>(node_.config().zero_copy_threshold, 256, longest_inline_body));
  scratch_->clear();
  return *scratch_;
}

// Names

actor_name actor_directory::name_of(caf::actor_control_block* handle) {
  if (handle == nullptr) return {};
  if (handle->node() == node_.host().system().node()) {
    if (const auto alive = caf::weak_actor_ptr{handle}.lock()) keep(*alive->get());
    return {node_.self().id, handle->id()};
  }
  const worker_id worker = compat::worker_of(handle->node());
  if (worker == 0) throw error{errc::unknown_type, "the handle of an actor behind CAF's middleman cannot be sent"};
  node_.introductions().mention(worker);
  return {worker, handle->id()};
}

caf::strong_actor_ptr actor_directory::handle_of(actor_name name) {
  if (name.id == 0) return nullptr;
  if (name.worker == node_.self().id) return find(name.id);
  if (const int peer = node_.peers().find(name.worker); peer >= 0) return proxy_for(peer, name.id);
  auto stranger = make_proxy(name.worker, -1, name.id);
  as_proxy(stranger).end(to_error({errc::unreachable, "the actor lives in a process that is no peer of this one"}));
  return stranger;
}

// Local actors

void actor_directory::keep(caf::abstract_actor& actor) {
  const caf::actor_id id = actor.id();
  if (!node_.is_open() || exports_.contains(id)) return;
  exports_[id].actor = actor.ctrl();
  actor.attach_functor([worker = actor_ref{node_.worker()}, id](const caf::error& reason) {
    tell_by_mail<&worker_actor::on_exported_ended>(*worker, id, reason);
  });
}

caf::strong_actor_ptr actor_directory::find(caf::actor_id id) {
  if (const auto found = exports_.find(id); found != exports_.end()) return found->second.actor;
  auto registered = compat::find_registered(node_.host().system(), id);
  if (registered) keep(*registered->get());
  return registered;
}

void actor_directory::add_watcher(caf::actor_id id, int peer) {
  if (find(id) && node_.is_open()) {
    auto& watchers = exports_[id].watchers;
    if (std::ranges::count(watchers, peer) == 0) watchers.push_back(peer);
    return;
  }
  const auto known = std::find_if(endings_.rbegin(), endings_.rend(), [id](auto& each) { return each.first == id; });
  const caf::error reason = known != endings_.rend() ? known->second : caf::make_error(caf::exit_reason::unknown);
  tell<&endpoint_actor::on_actor_ended>(node_.endpoint(peer), id, reason);
}

void actor_directory::on_ended(caf::actor_id id, const caf::error& reason) {
  const auto entry = exports_.extract(id);
  if (entry.empty()) return;
  if (endings_.size() == remembered_endings) endings_.pop_front();
  endings_.emplace_back(id, reason);
  for (const int peer : entry.mapped().watchers)
    tell<&endpoint_actor::on_actor_ended>(node_.endpoint(peer), id, reason);
}

std::vector<caf::strong_actor_ptr> actor_directory::kept() const {
  std::vector<caf::strong_actor_ptr> actors;
  for (const auto& [id, entry] : exports_) actors.push_back(entry.actor);
  return actors;
}

// Requests

void actor_directory::expect_answer(caf::actor_id requester, caf::message_id request, int peer) {
  if (const auto found = exports_.find(requester); found != exports_.end())
    found->second.requests.emplace(std::piecewise_construct, std::tuple{request.response_id().integer_value()},
                                   std::forward_as_tuple(node_.turns().view(), peer, requester));
}

void actor_directory::follow_request(caf::actor_id requester, caf::message_id request, worker_id holder) {
  const auto found = exports_.find(requester);
  const std::uint64_t response = request.response_id().integer_value();
  if (found == exports_.end() || !found->second.requests.contains(response)) return;
  if (holder == node_.self().id) return static_cast<void>(found->second.requests.erase(response));
  const int peer = node_.peers().find(holder);
  if (peer < 0) return;
  if (const status reason = loss_of(peer); !reason.ok()) {
    on_answered(*found->second.actor->get(), request.response_id());
    return bounce(found->second.actor, request, to_error(reason));
  }
  for (auto [at, end] = found->second.requests.equal_range(response); at != end; ++at) at->second.shown.reset();
  expect_answer(requester, request, peer);
  node_.endpoint(peer);
}

void actor_directory::on_answered(caf::abstract_actor& requester, caf::message_id response) {
  if (const auto found = exports_.find(requester.id()); found != exports_.end())
    found->second.requests.erase(response.integer_value());
  node_.host().forget_timeout(requester, response);
}

// Peers' actors

status actor_directory::loss_of(int peer) {
  const std::lock_guard lock{proxies_mutex_};
  const auto found = lost_.find(peer);
  return found == lost_.end() ? status{} : found->second;
}

caf::strong_actor_ptr actor_directory::make_proxy(worker_id worker, int peer, caf::actor_id id) {
  caf::actor_config config;
  auto endpoint = peer >= 0 ? actor_ref{node_.endpoint(peer)} : actor_ref<endpoint_actor>{};
  return caf::make_actor<proxy, caf::strong_actor_ptr>(id, compat::node_of(worker), &node_.host().system(), config,
                                                       std::move(endpoint));
}

caf::strong_actor_ptr actor_directory::proxy_for(int peer, caf::actor_id id) {
  const std::lock_guard lock{proxies_mutex_};
  if (const auto found = proxies_.find({peer, id}); found != proxies_.end()) return found->second;
  auto fresh = make_proxy(node_.peers().id_of(peer), peer, id);
  if (const auto lost = lost_.find(peer); lost != lost_.end()) {
    as_proxy(fresh).end(to_error(lost->second));
    return fresh;
  }
  proxies_[{peer, id}] = fresh;
  tell_by_mail<&endpoint_actor::send_control>(as_proxy(fresh).endpoint(),
                                              control_head{.kind = frame_kind::monitor, .id = id}, bytes_view{});
  return fresh;
}

bool actor_directory::has_proxy(int peer, caf::actor_id id) {
  const std::lock_guard lock{proxies_mutex_};
  return proxies_.contains({peer, id});
}

void actor_directory::end_proxy(int peer, caf::actor_id id, const caf::error& reason) {
  std::unique_lock lock{proxies_mutex_};
  const auto entry = proxies_.extract({peer, id});
  lock.unlock();
  if (!entry.empty()) as_proxy(entry.mapped()).end(reason);
}

void actor_directory::lose_peer(int peer, const status& reason) {
  std::vector<caf::strong_actor_ptr> ended;
  {
    const std::lock_guard lock{proxies_mutex_};
    lost_[peer] = reason;
    for (auto at = proxies_.lower_bound({peer, 0}); at != proxies_.end() && at->first.first == peer;)
      ended.push_back(std::move(proxies_.extract(at++).mapped()));
  }
  const caf::error why = to_error(reason);
  for (auto& [id, entry] : exports_) {
    std::erase(entry.watchers, peer);
    std::set<std::uint64_t> failed;
    for (const auto& [response, request] : entry.requests)
      if (request.holder == peer) failed.insert(response);
    for (const std::uint64_t response : failed) {
      on_answered(*entry.actor->get(), caf::message_id{response});
      compat::deliver(*entry.actor->get(), compat::make_element(nullptr, caf::message_id{response}, why));
    }
  }
  for (const auto& each : ended) as_proxy(each).end(why);
}

void actor_directory::report_loss(const status& reason) {
  if (++losses_ <= logged_losses) node_.log().error(reason.message());
}

void actor_directory::warn_of_type(const status& reason) {
  if (type_warnings_.size() < logged_losses && type_warnings_.insert(reason.message()).second)
    node_.log().warning("mail was not sent: " + reason.message());
}

void actor_directory::clear() {
  if (losses_ > logged_losses) node_.log().error(std::to_string(losses_) + " messages in all were lost in such ways");
  const auto released = std::exchange(exports_, {});
  endings_.clear();
  scratch_.reset();
}

}  // namespace comm::detail
