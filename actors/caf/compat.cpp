#include "actors/caf/compat.hpp"

#include <caf/actor_registry.hpp>

#include <comm/control.hpp>

#include "actors/caf/mailbox.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm {

namespace detail::compat {
namespace {

using host_bytes = caf::node_id::default_data::host_id_type;

/// The process id of every worker's node: "comm".
constexpr std::uint32_t node_mark = 0x6d6d6f63;

/// CAF keeps a counted pointer to a logger for each thread, and does not clear it when the thread's variables are
/// destroyed. A job in a global variable ends after that, and would release the logger twice. This clears it first.
struct logger_guard {
  /// Makes CAF's variable before this one, so that it is destroyed later.
  logger_guard() { clear_thread_logger(); }
  logger_guard(const logger_guard&) = delete;
  logger_guard& operator=(const logger_guard&) = delete;
  ~logger_guard() { clear_thread_logger(); }
};

/// The thread that loads the library is the one that destroys the globals.
[[gnu::constructor]] void guard_logger() {
  thread_local const logger_guard guard;
}

}  // namespace

caf::message_id expect_response(caf::scheduled_actor& self, caf::behavior handlers) {
  const auto response = self.new_request_id(caf::message_priority::normal).response_id();
  self.add_multiplexed_response_handler(response, std::move(handlers));
  return response;
}

caf::mailbox_element_ptr make_marker(std::function<void()> on_dropped) {
  // The response to a request that was never made.
  const auto id = caf::make_message_id(caf::message_id::request_id_mask).response_id();
  return make_element(nullptr, id, deferred_action{{nullptr, [action = std::move(on_dropped)](void*) { action(); }}});
}

const caf::exit_msg* as_exit_message(const caf::mailbox_element& element) {
  return element.content().match_elements<caf::exit_msg>() ? &element.content().get_as<caf::exit_msg>(0) : nullptr;
}

bool is_pressing(const caf::mailbox_element& mail) {
  return mail.mid.is_request() || as_exit_message(mail) != nullptr || mail.content().match_elements<stop_requested>();
}

bool is_error(const caf::mailbox_element& element) {
  return element.content().match_elements<caf::error>();
}

caf::node_id node_of(worker_id id) {
  host_bytes host{};
  std::memcpy(host.data(), &id, sizeof id);
  return caf::make_node_id(node_mark, host);
}

worker_id worker_of(const caf::node_id& node) {
  const auto [process, host] = parts_of(node);
  worker_id id = 0;
  if (process == node_mark) std::memcpy(&id, host.data(), sizeof id);
  return id;
}

caf::strong_actor_ptr find_registered(caf::actor_system& system, caf::actor_id id) {
  return system.registry().get(id);
}

std::size_t running_actors(caf::actor_system& system) {
  return system.registry().running();
}

caf::message context_of(const status& failure) {
  if (failure.rank() < 0) return caf::make_message(failure.message());
  return caf::make_message(failure.message(), std::int32_t{failure.rank()});
}

status status_from(errc code, const caf::message& context) {
  if (context.match_elements<std::string, std::int32_t>())
    return {code, context.get_as<std::string>(0), context.get_as<std::int32_t>(1)};
  return {code,
          context.match_elements<std::string>() ? context.get_as<std::string>(0) : std::string{comm::name_of(code)}};
}

caf::error reason_for(std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& problem) {
    return to_error(problem.status());
  } catch (const std::system_error& problem) {
    // CAF counts an actor whose thread did not start, so the rank could not end in order.
    exit_if_exhausted(problem);
    return to_error({errc::aborted, problem.what()});
  } catch (const std::exception& problem) {
    return to_error(status_of(problem, errc::aborted));
  } catch (...) {
    return to_error({errc::aborted, "an exception of an unknown type"});
  }
}

bool is_failure(const caf::error& reason) {
  return reason && reason != caf::exit_reason::user_shutdown;
}

}  // namespace detail::compat

failed::failed(completion end) : completion{std::move(end)}, reason{to_error(outcome)} {}

}  // namespace comm
