#include "libcomm/bootstrap/address_takeover.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

constexpr std::chrono::seconds round_interval{1};
/// For the connection and the handshake together.
constexpr std::chrono::seconds call_timeout{3};

}  // namespace

void address_takeover::start() noexcept {
  // A rank 0 that is being told of the job would wait for the next round if this call ended.
  if (link_) return;
  hang_up();
  due_ = time_point{};
}

void address_takeover::retry_later(time_point now) noexcept {
  hang_up();
  due_ = now + round_interval;
}

void address_takeover::stop() noexcept {
  hang_up();
  due_ = time_point::max();
}

std::unique_ptr<tls::acceptor> address_takeover::poll(time_point now) {
  if (link_) {
    tell(now);
  } else if (handshake_) {
    shake_hands(now);
  } else if (now >= due_) {
    if (auto listener = try_to_listen()) {
      stop();
      return listener;
    }
    next_target_ = 0;
    dial_next(now);
  }
  return nullptr;
}

std::unique_ptr<tls::acceptor> address_takeover::try_to_listen() const try {
  // A name binds all addresses, which succeeds on any host, though callers would never come here.
  if (std::ranges::none_of(targets_, &resolved_address::is_local)) return nullptr;
  return std::make_unique<tls::acceptor>(config_.address.listen());
} catch (const error&) {
  return nullptr;
}

void address_takeover::dial_next(time_point now) {
  hang_up();
  while (!socket_ && next_target_ < targets_.size()) socket_ = targets_[next_target_++].start_connecting();
  if (!socket_) return retry_later(now);
  events_.add(socket_.get(), EPOLLIN, {.fd = socket_.get()}).check();
  byte_writer request;
  request.put(rendezvous_claim{.rank = config_.rank, .size = 0, .is_member = 1});
  handshake_.emplace(socket_.get(), caller_terms_for(config_, request.take()));
  due_ = now + call_timeout;
}

void address_takeover::shake_hands(time_point now) {
  if (handshake_->advance() < tls::handshake::stage::complete && now < due_) return;
  if (handshake_->reached() != tls::handshake::stage::complete) return dial_next(now);
  if (const auto reply = handshake_->message(); !reply.empty()) {
    // A process that has left the view may let go of the address at any time, and no further view would say so.
    return job_.is_from_member(byte_reader{reply}.get<gate_reply>()) ? stop() : retry_later(now);
  }
  link_.emplace(std::move(socket_), 0, handshake_->tls());
  handshake_.reset();
  link_->send(channel_topic::running_job, job_.encode());
  due_ = after(now, config_.limit);
  tell(now);
}

void address_takeover::tell(time_point now) {
  link_->flush();
  // Rank 0 closes when it has read all. The rounds go on, because it may die before it is a member.
  if (link_->receive() || link_->closed() || now >= due_) return retry_later(now);
  events_.modify(link_->fd(), link_->has_unsent() ? EPOLLIN | EPOLLOUT : EPOLLIN, {.fd = link_->fd()}).check();
}

void address_takeover::hang_up() noexcept {
  if (socket_) events_.remove(socket_.get());
  if (link_) events_.remove(link_->fd());
  link_.reset();
  handshake_.reset();
  socket_.reset();
}

}  // namespace comm::detail
