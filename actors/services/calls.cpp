// The public calls, which hand their work to the rank's services.
#include <comm/control.hpp>
#include <comm/names.hpp>

#include "actors/job/member.hpp"
#include "actors/services/services.hpp"
#include "actors/services/spawning.hpp"

namespace comm {
namespace detail {

struct peer_access {
  static peer make(const team& home, int number) {
    peer made;
    made.home_ = home;
    made.number_ = number;
    return made;
  }
  static const team& home_of(const peer& other) {
    if (other.number_ < 0) throw error{errc::invalid_argument, "this comm::peer stands for no process"};
    return other.home_;
  }
  static int number_of(const peer& other) noexcept { return other.number_; }
};

namespace {

class errand_task final : public task {
public:
  errand_task(services& server, std::string doing, services::errand work)
      : server_{server}, doing_{std::move(doing)}, work_{std::move(work)} {}

  void start(request_state& self) override {
    serial_ = self.serial;
    tell<&services::begin>(server_, self, std::move(work_), std::move(doing_));
  }
  void interrupt(errc why) override { tell<&services::interrupt>(server_, serial_, why); }
  [[nodiscard]] std::string_view title() const override { return doing_; }

private:
  services& server_;
  std::string doing_;
  services::errand work_;
  std::uint64_t serial_ = 0;
};

services& services_of(const team& members) {
  node& home = node_of(members);
  home.enter();
  return home.rank->server();
}

template <class Work>
operation<done> errand_for(const team& members, std::string doing, Work work) {
  services& server = services_of(members);
  auto bound = [&server, work = std::move(work)](const answer& reply) { return work(server, reply); };
  return operation<done>{
      make_task(server.owner().all_peers(), std::make_unique<errand_task>(server, std::move(doing), std::move(bound)))};
}

pending<void> without_value(operation<done> work) {
  return {std::move(work), [] {}};
}

secret_key user_key(std::string_view text) {
  if (text.empty()) throw error{errc::invalid_argument, "the key is empty, and would admit anybody"};
  return key_from_text(text);
}

caf::strong_actor_ptr handle_of_subscriber(caf::abstract_actor* actor) {
  if (actor == nullptr || compat::is_proxy(*actor))
    throw error{errc::invalid_argument, "only an actor of this process can subscribe here"};
  return actor->ctrl();
}

}  // namespace

pending<void> publish(const team& members, const std::string& name, caf::strong_actor_ptr actor,
                      const actor_interface& offered) {
  return without_value(errand_for(members, "publishing \"" + name + "\"",
                                  [=, actor = std::move(actor)](services& server, const answer& reply) {
                                    return server.names().publish(name, actor, offered, reply);
                                  }));
}

operation<done> find_actor(const peer& where, const std::string& name, if_missing policy, const actor_interface& wanted,
                           actor_slot found) {
  return errand_for(peer_access::home_of(where), "looking up \"" + name + "\"",
                    [=, found = std::move(found)](services& server, const answer& reply) {
                      return server.names().lookup(peer_access::number_of(where), name, policy, wanted, found, reply);
                    });
}

operation<done> spawn_actor(const peer& where, const std::string& type, caf::message arguments,
                            const actor_interface& wanted, actor_slot made) {
  auto work = [=, arguments = std::move(arguments), made = std::move(made)](services& server, const answer& reply) {
    node& home = server.owner();
    const int number = peer_access::number_of(where);
    const auto on_spawned = [&home, number, made, reply](const status& outcome, bytes_view id) {
      if (!outcome.ok()) return reply(outcome, {});
      *made = home.actors().handle_of({home.peers().id_of(number), byte_reader{id}.get<caf::actor_id>()});
      reply(*made ? status{} : status{errc::not_found, "the new actor has ended already"}, {});
    };
    return server.board().ask(number, verb::spawn, make_spawn_order(home, type, arguments, wanted), on_spawned);
  };
  return errand_for(peer_access::home_of(where), "spawning \"" + type + "\" on " + where.name(), std::move(work));
}

caf::actor_system& system_of(const peer& where) {
  return node_of(peer_access::home_of(where)).host().system();
}

pending<void> loss_of(const peer& other) {
  return without_value(
      errand_for(peer_access::home_of(other), "monitoring " + other.name(), [=](services& server, const answer& reply) {
        return server.board().await_loss(peer_access::number_of(other), reply);
      }));
}

void subscribe_to_stop(const team& members, caf::abstract_actor* subscriber) {
  tell<&services::subscribe_to_stop>(services_of(members), handle_of_subscriber(subscriber));
}

void subscribe_to_deaths(const team& members, caf::abstract_actor* subscriber) {
  tell<&services::subscribe_to_deaths>(services_of(members), handle_of_subscriber(subscriber),
                                       &messenger_access::communicator_of(members));
}

}  // namespace detail

using namespace detail;

pending<void> unpublish(const team& members, const std::string& name) {
  return without_value(errand_for(members, "unpublishing \"" + name + "\"", [=](services& server, const answer& reply) {
    return server.names().unpublish(name, reply);
  }));
}

// Peers

peer::peer(const team& members, int rank) : home_{members} {
  if (rank < 0 || rank >= members.size()) detail::no_such_rank(rank, members.size()).check();
  number_ = messenger_access::communicator_of(members).peer_of(rank);
}

std::string peer::name() const {
  return node_of(peer_access::home_of(*this)).peers().name_of(number_);
}

std::uint16_t listen(const team& members, const std::string& address, std::string_view key) {
  const auto entrance = std::make_shared<door>(street_address{address}, user_key(key));
  tell<&services::open_door>(services_of(members), entrance);
  return entrance->port;
}

void stop_listening(const team& members, std::uint16_t port) {
  tell<&services::close_door>(services_of(members), port);
}

pending<peer> connect(const team& members, const std::string& address, std::string_view key) {
  const auto number = std::make_shared<int>(-1);
  auto work = [=, key = std::string{key}](services& server, const answer& reply) {
    return server.meeting_place().connect(street_address{address}, user_key(key),
                                          [=](const status& outcome, bytes_view body) {
                                            *number = byte_reader{body}.get<int>();
                                            reply(outcome, {});
                                          });
  };
  return {
      errand_for(members, "connecting to " + address, std::move(work)).timeout(node_of(members).config().start_timeout),
      [=] { return peer_access::make(members, *number); }};
}

pending<void> disconnect(const peer& other) {
  node& home = node_of(peer_access::home_of(other));
  auto* request = make_request(home.all_peers(), op::close, peer_access::number_of(other));
  if (home.peers().is_member(request->peer))
    request->result.outcome = {errc::invalid_argument, other.name() + " is of this job, and stays until it ends"};
  return without_value(operation<done>{request});
}

// The job

team team_of(caf::actor_system& system) {
  const auto found = compat::find_registered(system, services::registry_key);
  if (!found) throw error{errc::not_found, "this actor system belongs to no job (see comm::job_options::system)"};
  return static_cast<services*>(found->get())->owner().rank->world();
}

void stop(const team& members) {
  tell<&services::stop_job>(services_of(members));
}

bool is_stop_requested(const team& members) {
  return services_of(members).is_stop_requested();
}

void stop_on_signals(const team& members) {
  services_of(members).trap_signals();
}

void abort(const team& members, const std::string& reason) {
  tell<&services::abort_job>(services_of(members), reason);
}

void abort(const team& members, const caf::error& reason) {
  abort(members, to_status(reason).message());
}

}  // namespace comm
