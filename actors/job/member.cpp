#include "actors/job/member.hpp"

#include "actors/collective/collective_actor.hpp"
#include "actors/services/services.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm {
namespace detail {
namespace {

/// Context 0 is the worker's own.
constexpr std::uint32_t world_context = 2;

/// CAF's own handler prints an exception to standard output, and leaves its message out of the exit reason.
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

}  // namespace

member::member(node_options options)
    : node_{std::make_shared<node>(std::move(options))},
      world_{node_->add_scope({.context = world_context, .rank = node_->where().rank, .size = node_->where().size})},
      steward_{actor_ref<steward>::spawn(node_->home(), node_.get())},
      services_{actor_ref<services>::spawn(node_->home(), node_.get())},
      collectives_{actor_ref<collective_actor>::spawn(node_->home(), node_.get())} {
  node_->rank = this;
  node_->host().system().registry().put(services::registry_key, caf::strong_actor_ptr{services_->ctrl()});
}

member::~member() {
  node_->close();
  node_->host().system().registry().erase(services::registry_key);
  services_->retire();
}

void member::set_root(caf::actor root) {
  root_ = std::move(root);
  COMM_ASSERT(root_.id() == root_id_);
  auto& actor = *caf::actor_cast<caf::abstract_actor*>(root_);
  if (!compat::is_blocking(actor)) static_cast<caf::scheduled_actor&>(actor).set_exception_handler(reason_for);
  root_->attach_functor([keeper = steward_](const caf::error& reason) {
    status failure = compat::is_failure(reason) ? to_status(reason) : status{};
    // libcomm's own errors are whole sentences.
    if (failure.code() == errc::aborted) failure = {errc::aborted, "the root actor failed: " + failure.message()};
    tell_by_mail<&steward::on_root_ended>(*keeper, failure);
  });
  node_->actors().keep(actor);
  tell<&services::subscribe_to_stop>(*services_, caf::actor_cast<caf::strong_actor_ptr>(root_));
}

bytes member::record() const {
  byte_writer out;
  out.put_block(node_->address().encode());
  out.put<std::uint32_t>(CAF_MAJOR_VERSION);
  out.put<caf::actor_id>(root_id_);
  out.put<std::uint8_t>(node_->where().local_size > std::min(node_->where().local_cpus, cpu_quota()) ? 1 : 0);
  return out.take();
}

void member::announce(const std::vector<bytes>& records) {
  telemetry& view = node_->turns().view();
  view.head().job = fingerprint_of(records.at(0));
  view.head().root = root_id_;
  if (view.trace() != nullptr) view.trace()->open(node_->config().trace, view.head().job, root_id_);
}

void member::join(const std::vector<bytes>& records, const root_factory& spawn_root) {
  std::vector<worker_address> addresses;
  std::vector<bool> crowded;
  for (const auto& each : records) {
    const std::string who = "rank " + std::to_string(addresses.size());
    byte_reader in{each};
    try {
      addresses.push_back(worker_address::decode(in.get_block()));
    } catch (const error& problem) {
      throw error{problem.code(), who + " cannot be reached: " + problem.what()};
    }
    if (const auto version = in.get<std::uint32_t>(); version != CAF_MAJOR_VERSION)
      throw error{errc::version_mismatch, who + " was built with CAF " + std::to_string(version) +
                                              ".x and this rank with " + std::to_string(CAF_MAJOR_VERSION) +
                                              ".x (build all with the same)"};
    root_ids_.push_back(in.get<caf::actor_id>());
    crowded.push_back(in.get<std::uint8_t>() != 0);
    if (!in.ok()) throw error{errc::protocol_error, "the record of " + who + " is cut short"};
  }
  if (addresses.at(world_.rank).id != node_->self().id)
    throw error{errc::mismatch, "another process has joined as rank " + std::to_string(world_.rank)};
  node_->peers().add_members(std::move(addresses));
  tell<&services::start>(*services_);
  tell<&collective_actor::start>(*collectives_, &world_, std::move(crowded));
  node_->turns().view().head().phase = rank_phase::working;
  if (spawn_root) set_root(spawn_root(node_->host().system(), world()));
  tell<&steward::start>(*steward_);
  joined_ = true;
  joined_.notify_all();
}

caf::actor member::root_of(int rank) const {
  joined_.wait(false);
  if (rank == world_.rank) return root_;
  return root_ids_[rank] == 0 ? caf::actor{}
                              : caf::actor_cast<caf::actor>(node_->actors().proxy_for(rank, root_ids_[rank]));
}

}  // namespace detail

int team::rank() const {
  return detail::messenger_access::communicator_of(*this).rank;
}

int team::size() const {
  return detail::messenger_access::communicator_of(*this).size;
}

caf::actor team::operator[](int member) const {
  if (member < 0 || member >= size()) detail::no_such_rank(member, size()).check();
  return detail::node_of(*this).rank->root_of(communicator_->peer_of(member));
}

}  // namespace comm
