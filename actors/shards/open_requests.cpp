#include "actors/shards/open_requests.hpp"

namespace comm::detail {

std::unique_ptr<keyed_message> open_requests::copy_to_repeat(keyed_message& mail) {
  const keyed_head& head = mail.head;
  if (mail.call.caller == 0) {
    repeatable_.emplace(head.shard, head.number);
    mail.call = {port_.env().self.id, head.number, repeatable_.lower_bound({head.shard, 0})->second};
  }
  return std::make_unique<keyed_message>(mail);
}

void open_requests::move(std::uint64_t number, std::uint64_t holder) {
  if (request* found = open_.find(number)) found->holder = holder;
}

bool open_requests::needs_membership() const {
  const auto is_members = [](const request& each) {
    return each.copy && !each.copy->head.has(keyed_head::is_from_client);
  };
  return !repeatable_.empty() && !open_.numbers_of(is_members).empty();
}

// Their ends

void open_requests::erase(std::uint64_t number, const request& ended) {
  if (ended.copy) repeatable_.erase({ended.copy->head.shard, number});
  open_.erase(number);
}

[[gnu::flatten]] void open_requests::answer(keyed_message&& reply, std::optional<std::uint64_t> from) {
  const std::uint64_t number = reply.head.number;
  const request* found = open_.find(number);
  if (found == nullptr || found->holder == nobody || (from && *from != found->holder)) return;
  found->asker.answer(port_, std::move(reply));
  erase(number, *found);
}

void open_requests::fail(std::uint64_t number, const status& reason) {
  const request& failed = *open_.find(number);
  failed.asker.fail(port_, reason);
  erase(number, failed);
}

void open_requests::recover(std::uint64_t holder, const status& reason,
                            const std::function<void(const keyed_message&)>& hold) {
  for (const std::uint64_t number : open_.numbers_of([=](const request& each) { return each.holder == holder; })) {
    request& lost = *open_.find(number);
    lost.holder = nobody;
    lost.was_sent = true;
    if (lost.copy)
      hold(*lost.copy);
    else
      fail(number, reason);
  }
}

void open_requests::give_up(const held_messages& mail, const status& reason) {
  for (const auto& [number, each] : mail) {
    const std::string text = "mail to " + describe_label(each.label) + " found no rank of its job: " + reason.message();
    if (const request* found = open_.find(number))
      fail(number, {found->was_sent ? errc::outcome_unknown : reason.code(), text});
    else
      port_.directory().report_loss({reason.code(), text}, true);
  }
}

void open_requests::fail_all(const status& reason) {
  for (const std::uint64_t number : open_.numbers_of([](const request& /*any*/) { return true; })) fail(number, reason);
}

}  // namespace comm::detail
