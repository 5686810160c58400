#include "actors/shards/keyed_links.hpp"

#include "actors/mail/proxy.hpp"
#include "actors/shards/stand_ins.hpp"

namespace comm::detail {

keyed_links::stream* keyed_links::open(int peer, std::size_t which) {
  if (peer < 0 || !directory_.peers().loss_of(peer).ok()) return nullptr;
  stream& way = links_.try_emplace(peer)[which];
  way.gateway = directory_.imports().proxy_for(peer, gateway::mail_id + which);
  return &way;
}

bool keyed_links::send(int peer, const keyed_message& message) {
  stream* way = gateway_of(peer, message.head.verb <= keyed_verb::relayed ? 0 : 1);
  if (way == nullptr) return false;
  // Not through the proxy, which might hold the shard actor. The application's senders were held at their handles.
  proxy* to = &proxy::behind(way->gateway);
  std::size_t place = message.types ? way->sent.find(message.types) : 0;
  if (message.types && place == 0) {
    place = way->sent.add(message.types);
    wire_.write(*message.types, place);
    tell(directory_.port(), msg::send_packed{peer, to, wire_.front(), wire_.rest()});
  }
  wire_.write(message, place);
  tell(directory_.port(),
       msg::send_packed{peer, to, wire_.front(), wire_.rest(), message.handles, message.sender.get()});
  return true;
}

bool keyed_links::receive(msg::packed_arrived& mail, keyed_message& into) try {
  if (mail.to != gateway::mail_id && mail.to != gateway::control_id) malformed("packed mail to an ordinary actor");
  auto* link = links_.find(mail.peer);
  if (link == nullptr) link = &links_.try_emplace(mail.peer);
  into.handles.swap(mail.handles);
  into.sender.swap(mail.sender);
  return (*link)[mail.to - gateway::mail_id].received.read(mail.content, into);
} catch (const error& problem) {
  const status reason = directory_.peers().describe_loss(mail.peer, problem.status());
  directory_.env().log.error(reason.message());
  tell(directory_.port(), msg::drop_peer{mail.peer, reason});
  return false;
}

}  // namespace comm::detail
