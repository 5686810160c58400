#include "actors/membership/roster.hpp"

namespace comm {
namespace detail {
namespace {

member_record read_record(std::size_t rank, const bytes& data) {
  const std::string who = "rank " + std::to_string(rank);
  member_record record;
  try {
    record = member_record::decode(data);
  } catch (const error& problem) {
    throw error{problem.code(), who + " cannot be reached: " + problem.what()};
  }
  if (record.caf_version != compat::caf_major_version)
    throw error{errc::version_mismatch, who + " was built with CAF " + std::to_string(record.caf_version) +
                                            ".x and this rank with " + std::to_string(compat::caf_major_version) +
                                            ".x (build all with the same)"};
  return record;
}

}  // namespace

bytes roster::own_record() const {
  const placement& where = runtime_->where;
  return member_record{*worker_.actor->address(), compat::caf_major_version, root_id_,
                       where.local_size > where.local_cpus, where.restarts}
      .encode();
}

std::vector<member_info> roster::admit(const std::vector<bytes>& records) {
  std::vector<peer_table::member> peers;
  std::vector<member_info> founders;
  for (const bytes& each : records) {
    member_record record = read_record(founders.size(), each);
    founders.push_back({.id = static_cast<member_id>(founders.size()),
                        .rank = static_cast<int>(founders.size()),
                        .restarts = record.restarts,
                        .host = record.address.host,
                        .worker = record.address.id,
                        .root = record.root,
                        .record = each});
    peers.push_back({std::move(record.address), record.root, record.is_crowded});
  }
  if (founders.at(runtime_->where.rank).worker != runtime_->self.id)
    throw error{errc::mismatch, "another process has joined as rank " + std::to_string(runtime_->where.rank)};
  worker_.peers->add_founders(std::move(peers));
  return founders;
}

std::vector<worker_address> roster::find_contacts(const bytes& own_record, const std::vector<bytes>& records) {
  const placement& where = runtime_->where;
  member_record own = read_record(where.rank, own_record);
  worker_.peers->add_latecomer({std::move(own.address), 0, own.is_crowded}, where.rank, where.size);
  std::vector<worker_address> contacts;
  for (std::size_t rank = 0; rank < records.size(); ++rank)
    if (!records[rank].empty() && !std::cmp_equal(rank, where.rank))
      contacts.push_back(read_record(rank, records[rank]).address);
  return contacts;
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

caf::actor roster::root_of(int peer) const {
  is_complete_.wait(false);
  if (peer == runtime_->where.rank) return root_;
  const peer_table& peers = *worker_.peers;
  const caf::actor_id id = peers.is_founder(peer) ? peers.root_of(peer) : peers.late_root_of(peer);
  return id == 0 ? caf::actor{} : caf::actor_cast<caf::actor>(worker_.directory->imports().proxy_for(peer, id));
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
