// The state as it is sent to a rank that joins.
#include "libcomm/membership/job_state.hpp"

namespace comm::detail {
namespace {

void put_member(byte_writer& out, const member_info& member) {
  out.put(member.id);
  out.put(member.rank);
  out.put(member.restarts);
  out.put(member.state);
  out.put<std::uint8_t>(member.has_finished ? 1 : 0);
  out.put(member.host);
  out.put(member.worker);
  out.put(member.root);
  out.put(member.since);
  out.put_block(member.record);
}

member_info get_member(byte_reader& in) {
  return {in.get<member_id>(),
          in.get<int>(),
          in.get<int>(),
          in.get<standing>(),
          in.get<std::uint8_t>() != 0,
          in.get<std::uint64_t>(),
          in.get<worker_id>(),
          in.get<std::uint64_t>(),
          in.get<std::uint64_t>(),
          get_bytes(in)};
}

template <class Map>
void put_map(byte_writer& out, const Map& map) {
  put_list(out, map, [&](const auto& each) {
    out.put(each.first);
    out.put(each.second);
  });
}

template <class Map>
void get_map(byte_reader& in, Map& map) {
  get_list(in, [&] {
    const auto key = in.get<typename Map::key_type>();
    map[key] = in.get<typename Map::mapped_type>();
  });
}

}  // namespace

bytes job_state::encode() const {
  byte_writer out;
  put_list(out, view_->members(), [&](const member_info& each) { put_member(out, each); });
  out.put(view_->number());
  out.put(index_);
  out.put(next_id_);
  put_map(out, predecessors_);
  put_map(out, serials_);
  put_list(out, cleared_, [&](const auto& leaver) {
    out.put(leaver.first);
    put_list(out, leaver.second, [&](member_id each) { out.put(each); });
  });
  put_list(out, names_, [&](const auto& each) {
    out.put_text(each.first);
    out.put(each.second.holder);
    out.put(each.second.since);
    out.put_block(each.second.record);
  });
  gatherings_.encode(out);
  put_list(out, kinds_, [&](const auto& each) {
    out.put_text(each.first);
    out.put(each.second.store_id);
    out.put_text(each.second.layout);
    out.put(each.second.since);
  });
  if (shards_) out.put(*shards_);
  return out.take();
}

job_state job_state::decode(bytes_view data) {
  byte_reader in{data};
  std::vector<member_info> members;
  get_list(in, [&] { members.push_back(get_member(in)); });
  if (members.empty()) throw error{errc::protocol_error, "a view without members"};
  job_state state{{}};
  state.view_ = std::make_shared<view>(in.get<std::uint64_t>(), std::move(members));
  state.index_ = in.get<std::uint64_t>();
  state.next_id_ = in.get<member_id>();
  get_map(in, state.predecessors_);
  get_map(in, state.serials_);
  get_list(in, [&] {
    auto& cleared = state.cleared_[in.get<member_id>()];
    get_list(in, [&] { cleared.insert(in.get<member_id>()); });
  });
  get_list(in, [&] {
    name_holding& holding = state.names_[in.get_text()];
    holding = {in.get<member_id>(), in.get<std::uint64_t>(), get_bytes(in)};
  });
  state.gatherings_ = gatherings::decode(in);
  get_list(in, [&] {
    kind_declaration& kind = state.kinds_[in.get_text()];
    kind = {in.get<std::uint64_t>(), in.get_text(), in.get<std::uint64_t>()};
  });
  if (!in.rest().empty()) state.shards_ = std::make_shared<shard_map>(in.get<shard_map>());
  if (!in.ok()) throw error{errc::protocol_error, "the job's state is cut short"};
  return state;
}

}  // namespace comm::detail
