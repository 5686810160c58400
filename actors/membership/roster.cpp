#include "actors/membership/roster.hpp"

namespace comm {
namespace detail {

bytes roster::own_record() const {
  const placement& where = runtime_->where;
  byte_writer out;
  out.put_block(worker_.actor->address()->encode());
  out.put<std::uint32_t>(compat::caf_major_version);
  out.put<caf::actor_id>(root_id_);
  out.put<std::uint8_t>(where.local_size > where.local_cpus ? 1 : 0);
  return out.take();
}

std::vector<bool> roster::admit(const std::vector<bytes>& records) {
  std::vector<peer_table::member> ranks;
  std::vector<bool> crowded;
  for (const auto& each : records) {
    const std::string who = "rank " + std::to_string(ranks.size());
    byte_reader in{each};
    try {
      ranks.push_back({worker_address::decode(in.get_block())});
    } catch (const error& problem) {
      throw error{problem.code(), who + " cannot be reached: " + problem.what()};
    }
    if (const auto version = in.get<std::uint32_t>(); version != compat::caf_major_version)
      throw error{errc::version_mismatch, who + " was built with CAF " + std::to_string(version) +
                                              ".x and this rank with " + std::to_string(compat::caf_major_version) +
                                              ".x (build all with the same)"};
    ranks.back().root = in.get<caf::actor_id>();
    crowded.push_back(in.get<std::uint8_t>() != 0);
    if (!in.ok()) throw error{errc::protocol_error, "the record of " + who + " is cut short"};
  }
  if (ranks.at(runtime_->where.rank).address.id != runtime_->self.id)
    throw error{errc::mismatch, "another process has joined as rank " + std::to_string(runtime_->where.rank)};
  worker_.peers->add_members(std::move(ranks));
  return crowded;
}

void roster::complete(caf::actor root) {
  root_ = std::move(root);
  if (root_) {
    COMM_ASSERT(root_.id() == root_id_);
    worker_.directory->exports().keep_for_good(*caf::actor_cast<caf::abstract_actor*>(root_));
  }
  is_complete_ = true;
  is_complete_.notify_all();
}

caf::actor roster::root_of(int rank) const {
  is_complete_.wait(false);
  if (rank == runtime_->where.rank) return root_;
  const caf::actor_id id = worker_.peers->root_of(rank);
  return id == 0 ? caf::actor{} : caf::actor_cast<caf::actor>(worker_.directory->imports().proxy_for(rank, id));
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
  return detail::worker_frontend::of(*this).rank.ranks->root_of(communicator_->peer_of(member));
}

}  // namespace comm
