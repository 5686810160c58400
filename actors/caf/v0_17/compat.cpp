#include "actors/caf/compat.hpp"

#include <caf/deserializer.hpp>
#include <caf/logger.hpp>
#include <caf/serializer.hpp>

namespace comm {
namespace {

constexpr auto category = caf::atom("comm");

}  // namespace

caf::error make_error(errc code) {
  return {static_cast<std::uint8_t>(code), category};
}

caf::error to_error(const status& outcome) {
  return {static_cast<std::uint8_t>(outcome.code()), category, detail::compat::context_of(outcome)};
}

status to_status(const caf::error& reason) {
  if (!reason) return {};
  if (reason == caf::sec::request_timeout) return {errc::timed_out, to_string(reason)};
  if (reason.category() != category) return {errc::aborted, to_string(reason)};
  return detail::compat::status_from(static_cast<errc>(reason.code()), reason.context());
}

caf::error inspect(caf::serializer& out, buffer& data) {
  std::size_t size = data.size();
  return caf::error::eval([&] { return out.begin_sequence(size); },
                          [&] { return out.apply_raw(size, const_cast<std::byte*>(data.data())); },
                          [&] { return out.end_sequence(); });
}

caf::error inspect(caf::deserializer& in, buffer& data) {
  std::size_t size = 0;
  if (auto problem = in.begin_sequence(size)) return problem;
  data = buffer{size};
  return caf::error::eval([&] { return in.apply_raw(size, data.writable().data()); },
                          [&] { return in.end_sequence(); });
}

void detail::compat::clear_thread_logger() {
  caf::logger::set_current_actor_system(nullptr);
}

caf::actor_id detail::compat::actor_on_this_thread() {
  caf::logger* log = caf::logger::current_logger();
  return log != nullptr ? log->thread_local_aid() : 0;
}

std::optional<std::set<std::uint64_t>> detail::compat::expected_responses(caf::scheduled_actor& self) {
  struct opener : caf::scheduled_actor {
    using scheduled_actor::awaited_responses_;
    using scheduled_actor::multiplexed_responses_;
  };
  std::set<std::uint64_t> expected;
  for (const auto& each : self.*&opener::awaited_responses_) expected.insert(each.first.integer_value());
  for (const auto& each : self.*&opener::multiplexed_responses_) expected.insert(each.first.integer_value());
  return expected;
}

bool detail::compat::has_actor_types(const caf::actor_system& system) {
  return !system.config().actor_factories.empty();
}

std::pair<std::uint32_t, caf::node_id::default_data::host_id_type> detail::compat::parts_of(const caf::node_id& node) {
  const auto* data = node ? dynamic_cast<const caf::node_id::default_data*>(&*node) : nullptr;
  if (data == nullptr) return {};
  return {data->process_id(), data->host_id()};
}

}  // namespace comm
