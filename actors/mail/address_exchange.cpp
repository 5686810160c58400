#include "actors/mail/address_exchange.hpp"

#include "libcomm/seal.hpp"

namespace comm::detail {
namespace {

/// Guests come and go, and a second introduction does no harm.
constexpr std::size_t remembered_introductions = 256;

}  // namespace

std::optional<worker_address> pass_of(const runtime& env, const peer_table& peers, int peer) {
  const address_ptr known = peers.newest_address_of(peer);
  if (!known) return std::nullopt;
  worker_address pass = *known;
  if (peers.is_member(peer)) pass.guest_key = env.self.guest_key_of(pass.id);
  if (!pass.guest_key) return std::nullopt;
  return pass;
}

void address_exchange::introduce(int subject) {
  const peer_table& peers = directory_.peers();
  if (subject < 0 || subject == peer_ || (peers.is_member(subject) && peers.is_member(peer_))) return;
  if (introduced_.contains(subject)) return;
  const auto pass = pass_of(directory_.env(), peers, subject);
  const auto receiver = pass_of(directory_.env(), peers, peer_);
  if (!pass || !receiver) return;
  if (introduced_.size() == remembered_introductions) introduced_.clear();
  introduced_.insert(subject);
  port_.send({.kind = frame_kind::introduction}, seal(*receiver->guest_key, pass->encode()));
}

void address_exchange::on_introduction(bytes_view sealed) {
  const runtime& env = directory_.env();
  const auto opened = unseal(env.self.key_to_accept(key_kind::guest), sealed);
  if (!opened) malformed("an introduction under another key");
  const auto pass = worker_address::decode(*opened);
  if (pass.id == env.self.id) return;
  peer_table& peers = directory_.peers();
  // The peer's own pass may come when it has gone already, and must not make a new peer of it.
  const int subject = pass.id == peers.id_of(peer_) ? peer_ : peers.add(pass);
  if (!pass_of(env, peers, subject)) peers.update(subject, pass);
  // Only the loss of its endpoint takes a guest out of the table.
  tell(directory_.port(), msg::watch_peer{subject});
}

}  // namespace comm::detail
