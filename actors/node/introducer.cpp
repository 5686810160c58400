#include "actors/node/introducer.hpp"

#include "actors/node/node.hpp"
#include "libcomm/seal.hpp"

namespace comm::detail {

std::optional<worker_address> introducer::pass_of(int peer) const {
  const auto newer = newer_.find(peer);
  const worker_address* known = newer != newer_.end() ? &newer->second : node_.peers().address_of(peer);
  if (known == nullptr) return std::nullopt;
  worker_address pass = *known;
  if (node_.peers().is_member(peer)) pass.guest_key = node_.self().guest_key_of(pass.id);
  if (!pass.guest_key) return std::nullopt;
  return pass;
}

void introducer::introduce(int subject, int peer, const frame_sender& send) {
  if (subject < 0 || subject == peer || (node_.peers().is_member(subject) && node_.peers().is_member(peer))) return;
  if (told_[peer].contains(subject)) return;
  const auto pass = pass_of(subject);
  const auto receiver = pass_of(peer);
  if (!pass || !receiver) return;
  told_[peer].insert(subject);
  send({.kind = frame_kind::introduction}, seal(*receiver->guest_key, pass->encode()));
}

void introducer::introduce_mentioned(int peer, const frame_sender& send) {
  for (const worker_id worker : std::exchange(mentioned_, {})) introduce(node_.peers().find(worker), peer, send);
}

void introducer::introduce_self(int peer, const frame_sender& send) {
  if (node_.rank != nullptr) introduce(node_.where().rank, peer, send);
}

void introducer::on_introduction(bytes_view sealed) {
  const auto opened = unseal(node_.self().key_to_accept(key_kind::guest), sealed);
  if (!opened) malformed("an introduction under another key");
  const auto pass = worker_address::decode(*opened);
  if (pass.id == node_.self().id) return;
  const int peer = node_.peers().add(pass);
  if (!pass_of(peer)) newer_[peer] = pass;
}

void introducer::forget(int peer) {
  newer_.erase(peer);
  told_.erase(peer);
}

}  // namespace comm::detail
