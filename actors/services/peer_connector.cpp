#include "actors/services/peer_connector.hpp"

#include "libcomm/driver_registry.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// The driver that a job opens in order to widen; null if the settings allow none.
const driver_entry* widening_driver(const settings& config) {
  for (const auto& driver : registered_drivers()) {
    const auto is_named = [&](const std::string& each) { return folded(each) == driver.name; };
    if (driver.opens_on_demand && (config.transports.empty() || std::ranges::any_of(config.transports, is_named)))
      return &driver;
  }
  return nullptr;
}

}  // namespace

peer_connector::peer_connector(runtime_ptr shared, const worker_ref& worker, control_rpc& rpc, owner& actor)
    : runtime_{std::move(shared)},
      worker_{worker},
      rpc_{rpc},
      actor_{actor},
      listeners_{*this, runtime_->config, runtime_->log, compat::caf_major_version},
      starts_wide_{runtime_->spans_hosts() || widening_driver(runtime_->config) == nullptr} {}

void peer_connector::close() {
  listeners_.close_all();
}

// Connecting

async_op peer_connector::connect(const host_port& address, const user_key& key, const completion_handler& reply) {
  // Cancelling a step that has completed does nothing.
  const auto steps = std::make_shared<std::vector<async_op>>();
  const auto dial = [=, this](const status& failure, const std::vector<tcp::ip_port>& places) {
    if (!failure.ok()) return reply(failure, {});
    steps->push_back(listeners_.call(address.text(), places, key, [=, this](const status& outcome, bytes_view pass) {
      if (!outcome.ok()) return reply(outcome, {});
      steps->push_back(greet(address, pass, reply));
    }));
  };
  if (address.is_numeric())
    dial({}, address.resolve());
  else
    steps->push_back(actor_.resolve(address, dial));
  return [steps] { std::ranges::for_each(*steps, cancel); };
}

async_op peer_connector::greet(const host_port& address, bytes_view pass, const completion_handler& reply) {
  const int peer = worker_.peers->add(worker_address::decode(pass));
  worker_.peers->set_location(peer, address.text());
  // It may have reached us first, and have an endpoint that waits for its address.
  if (!worker_.peers->is_member(peer)) tell(*worker_.actor, msg::find_route{peer});
  return rpc_.ask(peer, verb::ping, {},
                  [peer, reply](const status& outcome, bytes_view) { reply(outcome, bytes_of(peer)); });
}

// Widening

bytes peer_connector::own_pass() const {
  return pass_of(*runtime_, *worker_.peers, runtime_->where.rank)->encode();
}

async_op peer_connector::get_ready(bool for_tcp, completion_handler ready) {
  if (!for_tcp || starts_wide_ || (is_widened_ && widened_in_ == view_->members->number())) {
    ready({}, own_pass());
    return {};
  }
  const std::uint64_t number = ++last_waiter_;
  awaiting_width_[number] = std::move(ready);
  if (ranks_widening_ == 0) {
    is_widened_ = false;
    widened_in_ = view_->members->number();
    const std::vector<int> ranks = view_->started_peers();
    ranks_widening_ = static_cast<int>(ranks.size());
    for (const int rank : ranks)
      rpc_.ask(rank, verb::widen, {},
               [this, rank](const status& outcome, bytes_view address) { on_rank_widened(rank, outcome, address); });
  }
  return [this, number] { awaiting_width_.erase(number); };
}

void peer_connector::on_rank_widened(int rank, const status& outcome, bytes_view address) {
  if (rank == runtime_->where.rank) own_widening_ = outcome;
  if (outcome.ok())
    for (const int other : view_->started_peers()) rpc_.say(other, verb::widened, address);
  if (--ranks_widening_ != 0) return;
  is_widened_ = own_widening_.ok();
  for (const auto& [number, ready] : std::exchange(awaiting_width_, {})) ready(own_widening_, own_pass());
}

bytes peer_connector::widen() {
  const driver_entry* driver = widening_driver(runtime_->config);
  if (driver == nullptr)
    throw error{errc::refused, "COMM_TRANSPORTS allows no transport that can be opened to other hosts"};
  if (!wide_address_) {
    auto added = worker_.open_transport(runtime_, [driver](driver_context context) {
      context.single_host = false;
      return driver->make(context);
    });
    wide_address_ = *worker_.actor->address();
    std::erase_if(wide_address_->parts, [&](const auto& part) { return part.driver == driver->name; });
    wide_address_->parts.push_back(added.handle.address_part());
    tell(*worker_.actor, msg::add_transport{std::move(added)});
    worker_.peers->update(runtime_->where.rank, *wide_address_);
  }
  return wide_address_->encode();
}

void peer_connector::on_widened(bytes_view address) {
  auto wide = worker_address::decode(address);
  const int rank = worker_.peers->find(wide.id);
  if (rank >= 0 && worker_.peers->is_member(rank)) worker_.peers->update(rank, std::move(wide));
}

}  // namespace comm::detail
