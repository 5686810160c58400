#include "actors/caf/compat.hpp"

#include <caf/logger.hpp>

namespace comm {

caf::error make_error(errc code) {
  detail::compat::announce_own_types();
  return code;
}

caf::error to_error(const status& outcome) {
  detail::compat::announce_own_types();
  return {outcome.code(), detail::compat::context_of(outcome)};
}

status to_status(const caf::error& reason) {
  if (!reason) return {};
  detail::compat::announce_own_types();
  if (reason == caf::sec::request_timeout) return {errc::timed_out, to_string(reason)};
  if (reason.category() != caf::type_id_v<errc>) return {errc::aborted, to_string(reason)};
  return detail::compat::status_from(static_cast<errc>(reason.code()), reason.context());
}

void detail::compat::clear_thread_logger() {
  caf::logger::current_logger(nullptr);
}

caf::actor_id detail::compat::actor_on_this_thread() {
  return caf::logger::thread_local_aid();
}

std::optional<std::set<std::uint64_t>> detail::compat::expected_responses(caf::scheduled_actor& /*self*/) {
  return std::nullopt;
}

/// CAF 1 does not tell, so any system may have some.
bool detail::compat::has_actor_types(const caf::actor_system& /*system*/) {
  return true;
}

std::pair<std::uint32_t, caf::node_id::default_data::host_id_type> detail::compat::parts_of(const caf::node_id& node) {
  const auto* data = node ? std::get_if<caf::hashed_node_id>(&node->content) : nullptr;
  if (data == nullptr) return {};
  return {data->process_id, data->host};
}

}  // namespace comm
