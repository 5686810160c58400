// The public calls, which hand their work to the rank's services.
#include <comm/control.hpp>
#include <comm/names.hpp>

#include "actors/caf/runs.hpp"
#include "actors/services/peer_access.hpp"
#include "actors/services/services_actor.hpp"

namespace comm {
namespace detail {
namespace {

services_actor& services_of(const team& members) {
  worker_frontend& frontend = worker_frontend::of(members);
  frontend.enter();
  return *frontend.rank.services;
}

/// `doing` is for `comm-top`, and for the message of a timeout.
template <class Message>
operation<done> ask_services(const team& members, std::string doing, Message message) {
  services_actor& server = services_of(members);
  return operation<done>{make_actor_task(server.world(), server, std::move(doing), std::move(message))};
}

pending<void> without_value(operation<done> work) {
  return operation<void>{std::move(work), {}};
}

caf::strong_actor_ptr handle_of_subscriber(caf::abstract_actor* actor) {
  if (actor == nullptr || compat::is_proxy(*actor))
    throw error{errc::invalid_argument, "only an actor of this process can subscribe here"};
  return actor->ctrl();
}

}  // namespace

pending<void> publish(const team& members, const std::string& name, caf::strong_actor_ptr actor,
                      const actor_interface& offered) {
  return without_value(
      ask_services(members, "publishing \"" + name + "\"", msg::publish_name{{}, name, std::move(actor), offered}));
}

operation<done> find_actor(const peer& where, const std::string& name, if_missing policy, const actor_interface& wanted,
                           actor_slot found) {
  return ask_services(peer_access::home_of(where), "looking up \"" + name + "\"",
                      msg::look_up_name{{}, peer_access::number_of(where), name, policy, wanted, std::move(found)});
}

operation<done> spawn_actor(const peer& where, const std::string& type, caf::message arguments,
                            const actor_interface& wanted, actor_slot made) {
  return ask_services(
      peer_access::home_of(where), "spawning \"" + type + "\" on " + where.name(),
      msg::spawn_remotely{{}, peer_access::number_of(where), type, std::move(arguments), wanted, std::move(made)});
}

caf::actor_system& system_of(const peer& where) {
  return worker_frontend::of(peer_access::home_of(where)).env().system();
}

pending<void> loss_of(const peer& other) {
  return without_value(ask_services(peer_access::home_of(other), "monitoring " + other.name(),
                                    msg::await_loss{{}, peer_access::number_of(other)}));
}

void subscribe_to_stop(const team& members, caf::abstract_actor* subscriber) {
  tell(services_of(members), msg::subscribe_to_stop{handle_of_subscriber(subscriber)});
}

void subscribe_to_joins(const team& members, caf::abstract_actor* subscriber) {
  tell(services_of(members), msg::subscribe_to_joins{handle_of_subscriber(subscriber)});
}

void subscribe_to_deaths(const team& members, caf::abstract_actor* subscriber) {
  tell(services_of(members),
       msg::subscribe_to_deaths{handle_of_subscriber(subscriber), messenger_access::share(members)});
}

}  // namespace detail

using namespace detail;

pending<void> unpublish(const team& members, const std::string& name) {
  return without_value(ask_services(members, "unpublishing \"" + name + "\"", msg::unpublish_name{{}, name}));
}

// Peers

peer::peer(const team& members, int rank) {
  if (rank < 0 || rank >= members.size()) detail::no_such_rank(rank, members.size()).check();
  *this = peer_access::make(members, messenger_access::communicator_of(members).peer_of(rank), {});
}

std::string peer::name() const {
  if (!address_.empty()) return name_of_guest(identity_.first, address_);
  return worker_frontend::of(peer_access::home_of(*this)).worker().peers->name_of(identity_.first);
}

std::string to_string(const peer& other) {
  return other == peer{} ? "no peer" : other.name();
}

std::ostream& operator<<(std::ostream& out, const peer& other) {
  return out << to_string(other);
}

std::uint16_t listen(const team& members, const std::string& address, std::string_view key) {
  const auto sockets = std::make_shared<listening_port>(host_port{address}, key_from_user(key));
  tell(services_of(members), msg::open_listener{sockets});
  return sockets->port;
}

void stop_listening(const team& members, std::uint16_t port) {
  tell(services_of(members), msg::close_listener{port});
}

pending<peer> connect(const team& members, const std::string& address, std::string_view key) {
  const auto number = std::make_shared<int>(-1);
  auto work = ask_services(members, "connecting to " + address, msg::connect_to{{}, address, std::string{key}, number});
  return with_value(std::move(work).timeout(members.config().start_timeout),
                    [=] { return peer_access::make(members, *number, address); });
}

pending<void> disconnect(const peer& other) {
  const worker_frontend& home = worker_frontend::of(peer_access::home_of(other));
  auto* request = make_request(home.all_peers(), op::close, peer_access::number_of(other));
  if (home.worker().peers->is_member(request->peer))
    request->result.outcome = {errc::invalid_argument, other.name() + " is of this job, and stays until it ends"};
  return without_value(operation<done>{request});
}

// The job

team team_of(caf::actor_system& system) {
  const auto found = compat::find_registered(system, services_actor::registry_key);
  if (!found) throw error{errc::not_found, "this actor system belongs to no job (see comm::job_options::system)"};
  return static_cast<services_actor*>(found->get())->world();
}

void stop(const team& members) {
  compat::flush_bursts();
  tell(services_of(members), msg::stop_job{});
}

bool is_stop_requested(const team& members) {
  return services_of(members).is_stop_requested();
}

operation<void> wait_for_stop(const team& members) {
  return without_value(ask_services(members, "waiting for comm::stop", msg::await_stop{}));
}

void stop_on_signals(const team& members) {
  services_of(members).trap_signals();
}

void abort(const team& members, const std::string& reason) {
  compat::flush_bursts();
  tell(services_of(members), msg::abort_job{reason});
}

void abort(const team& members, const caf::error& reason) {
  abort(members, to_status(reason).message());
}

}  // namespace comm
