#include "actors/mail/actor_directory.hpp"

namespace comm::detail {
namespace {

constexpr std::uint64_t logged_losses = 3;

}  // namespace

actor_directory::actor_directory(runtime_ptr shared, std::shared_ptr<peer_table> peers, type_list user_types)
    : runtime_{std::move(shared)}, peers_{std::move(peers)}, user_types_{std::move(user_types)} {}

void actor_directory::open(mail_port port) {
  port_ = std::move(port);
  env().host->on_request_timeout(
      [this](caf::actor_id requester, caf::message_id response) { exports_.forget_request(requester, response); });
}

void actor_directory::close(const status& reason) {
  if (losses_ > logged_losses) env().log.error(std::to_string(losses_) + " messages in all were lost in such ways");
  env().host->on_request_timeout({});
  on_failure = {};
  throttle_.close();
  imports_.close(reason);
  exports_.close();
  scratch_.reset();
  // The worker holds this directory, and nothing here sends any more.
  port_ = {};
}

type_table& actor_directory::types() {
  if (!types_) {
    types_.emplace(env().system());
    if (user_types_) user_types_(*types_);
  }
  return *types_;
}

void actor_directory::renew_scratch() {
  scratch_.emplace(*this, std::clamp<std::size_t>(env().config.zero_copy_threshold, 256, longest_inline_body));
}

std::size_t actor_directory::sharers_of_budget(int peer) const {
  // Nobody knows how many others there are beside a peer from outside, or one that has joined later.
  return peers_->is_founder(peer) ? std::max(env().where.size - 1, 1) : 2;
}

// Names

actor_name actor_directory::name_of_block(const caf::actor_control_block* handle) const {
  if (handle == nullptr) return {};
  if (handle->node() == env().system().node()) return {env().self.id, handle->id()};
  const worker_id worker = compat::worker_of(handle->node());
  if (worker == 0) throw error{errc::unknown_type, "the handle of an actor behind CAF's middleman cannot be sent"};
  return {worker, handle->id()};
}

caf::strong_actor_ptr actor_directory::handle_of(actor_name name) {
  if (name.id == 0) return nullptr;
  if (name.worker == env().self.id) {
    auto local = exports_.find(name.id);
    return local ? local : imports_.ended_proxy(env().system().node(), name.id, exports_.exit_reason_of(name.id));
  }
  const int peer = peers_->find(name.worker);
  if (peer < 0)
    return imports_.ended_proxy(
        compat::node_of(name.worker), name.id,
        to_error({errc::unreachable, "the actor lives in a process that is no peer of this one"}));
  if (name.id != peers_->root_of(peer)) resolved_.insert(peer);
  return imports_.proxy_for(peer, name.id);
}

// Requests

void actor_directory::follow_request(caf::actor_id requester, caf::message_id request, worker_id holder) {
  const caf::message_id response = request.response_id();
  if (!exports_.expects(requester, response)) return;
  if (holder == env().self.id) return exports_.forget_request(requester, response);
  const int peer = peers_->find(holder);
  if (peer < 0) return;
  if (const status reason = peers_->loss_of(peer); !reason.ok()) {
    const auto actor = exports_.find(requester);
    if (actor) on_answered(*actor->get(), response);
    return bounce_mail(actor, request, to_error(reason));
  }
  exports_.expect_answer(requester, response, peer);
  tell(port_, msg::watch_peer{peer});
}

void actor_directory::on_answered(caf::abstract_actor& requester, caf::message_id response) {
  exports_.forget_request(requester.id(), response);
  env().host->forget_timeout(requester, response);
}

// Failures

void actor_directory::report_loss(const status& reason, bool is_own) {
  own_losses_ += is_own ? 1 : 0;
  if (++losses_ <= logged_losses) env().log.error(reason.message());
}

void actor_directory::fail_rank(const status& reason) {
  env().log.error(reason.message());
  if (on_failure) on_failure(reason);
}

void actor_directory::warn_of_type(const status& reason) {
  if (type_warnings_.size() < logged_losses && type_warnings_.insert(reason.message()).second)
    env().log.warning("mail was not sent: " + reason.message());
}

}  // namespace comm::detail
