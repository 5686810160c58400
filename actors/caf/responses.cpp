#include "actors/caf/responses.hpp"

#include <caf/detail/default_invoke_result_visitor.hpp>

#include "actors/caf/private_member.hpp"

namespace comm::detail::compat {

using scheduled_visitor = caf::detail::default_invoke_result_visitor<caf::scheduled_actor>;

struct visited_actor {
  friend auto pointer_to(visited_actor tag);
};
template struct private_member<visited_actor, &scheduled_visitor::self_>;

std::set<std::uint64_t> handled_requests(caf::scheduled_actor& self, std::uint64_t after) {
  std::set<std::uint64_t> numbers;
  const auto add = [&](const auto& handlers) {
    for (const auto& each : handlers)
      if (const std::uint64_t number = request_number(std::get<0>(each)); number > after) numbers.insert(number);
  };
  add(self.*&response_opener::awaited_responses_);
  add(self.*&response_opener::multiplexed_responses_);
  return numbers;
}

void forget_response(caf::scheduled_actor& self, caf::message_id response) {
  // It is destroyed last, because what it owns may use these lists.
  caf::behavior dropped;
  auto& multiplexed = self.*&response_opener::multiplexed_responses_;
  if (const auto found = multiplexed.find(response); found != multiplexed.end()) {
    dropped = std::move(behavior_in(found->second));
    multiplexed.erase(found);
  }
  (self.*&response_opener::awaited_responses_).remove_if([&](auto& each) {
    if (std::get<0>(each) != response) return false;
    dropped = std::move(std::get<1>(each));
    return true;
  });
}

void response_timer::cancel() {
  if (cancel_) std::exchange(cancel_, nullptr)();
}

resumption* current_resumption(caf::scheduled_actor& self) {
  auto& values = self.current_mailbox_element()->content();
  return values.match_elements<resumption>() ? &values.get_mutable_as<resumption>(0) : nullptr;
}

bool has_stock_exception_handler(caf::scheduled_actor& self) {
  constexpr auto stock = &caf::scheduled_actor::default_exception_handler;
  const auto* const handler = (self.*&response_opener::exception_handler_).target<std::decay_t<decltype(stock)>>();
  return handler != nullptr && *handler == stock;
}

caf::scheduled_actor* actor_of(caf::detail::invoke_result_visitor& visitor) {
  auto* const known = dynamic_cast<scheduled_visitor*>(&visitor);
  return known != nullptr ? known->*pointer_to(visited_actor{}) : nullptr;
}

}  // namespace comm::detail::compat
