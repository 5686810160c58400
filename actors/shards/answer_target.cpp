#include "actors/shards/answer_target.hpp"

namespace comm::detail {

answer_target::answer_target(const caf::mailbox_element& mail, const std::shared_ptr<const client_link>& link) {
  if (!mail.mid.is_request()) return;
  if (mail.sender) actor_ = compat::take_handle(*mail.sender->get());
  response_ = mail.mid.response_id();
  link_ = link;
}

void answer_target::answer(shard_port& port, keyed_message&& reply) const {
  if (!actor_) {
    reply.head = {.verb = keyed_verb::answer, .number = number_};
    return client_ >= 0 ? port.post_outside(client_, std::move(reply)) : port.post(origin_, std::move(reply));
  }
  status failure;
  if (auto response = port.codec.unpack(reply, failure, link_)) return deliver(port, std::move(response));
  fail(port, {failure.code(), "a keyed actor's answer could not be read: " + failure.message()});
}

void answer_target::fail(shard_port& port, const status& reason) const {
  if (actor_) return deliver(port, compat::make_element(nullptr, response_, to_error(reason)));
  if (!*this) return;
  keyed_message reply;
  port.codec.pack_error(reason, reply);
  answer(port, std::move(reply));
}

void answer_target::deliver(shard_port& port, caf::mailbox_element_ptr response) const {
  response->mid = response_;
  if (!compat::is_proxy(*actor_->get())) port.env().host->forget_timeout(*actor_->get(), response_);
  port.deliver(*actor_->get(), std::move(response));
}

status interrupted_by(const std::string& who, int rank) {
  return {errc::outcome_unknown,
          who + " was lost before it answered, so the request may or may not have taken effect (a handle from " +
              "`once` repeats it safely)",
          rank};
}

}  // namespace comm::detail
