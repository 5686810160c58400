#include "libcomm/membership/gatherings.hpp"

#include <algorithm>
#include <set>

namespace comm::detail {

bytes gathering_call::encode() const {
  byte_writer out;
  out.put(key);
  out.put<std::uint8_t>(flag ? 1 : 0);
  out.put(least);
  put_list(out, team, [&](member_id each) { out.put(each); });
  return out.take();
}

gathering_call gathering_call::decode(byte_reader& in) {
  gathering_call call{in.get<gathering_key>(), in.get<std::uint8_t>() != 0, in.get<std::uint32_t>()};
  get_list(in, [&] { call.team.push_back(in.get<member_id>()); });
  return call;
}

std::vector<member_id> gatherings::required(const view& members, const std::vector<member_id>& team) {
  std::vector<member_id> callers;
  const auto consider = [&](const member_info* each) {
    if (each != nullptr && each->state == standing::serving && !each->has_finished) callers.push_back(each->id);
  };
  for (const member_id id : team) consider(members.find(id));
  if (team.empty())
    for (const member_info& each : members.members()) consider(&each);
  return callers;
}

void gatherings::add(member_id caller, std::uint64_t serial, gathering_call call) {
  gathering& open = open_[call.key];
  if (open.calls.empty()) open.team = std::move(call.team);
  open.calls[caller].push_back({serial, call.flag ? 1U : 0U, call.least});
}

void gatherings::hurry(member_id caller, gathering_key key, std::uint64_t serial) {
  if (!has_called(caller, key) || open_[key].calls[caller].front().serial != serial) return;
  for (auto& [member, calls] : open_[key].calls) calls.front().least = 0;
}

void gatherings::withdraw(member_id caller, gathering_key key, std::uint64_t serial) {
  if (!has_called(caller, key)) return;
  auto& calls = open_[key].calls;
  std::erase_if(calls[caller], [serial](const open_call& each) { return each.serial == serial; });
  if (calls[caller].empty()) calls.erase(caller);
}

bool gatherings::take_round(gathering& open, const std::vector<member_id>& callers, gathering_result& result) {
  if (callers.empty() || open.calls.size() != callers.size()) return false;
  if (std::ranges::any_of(open.calls, [&](const auto& each) { return each.second.front().least > callers.size(); }))
    return false;
  result.number = ++ended_;
  for (const member_id caller : callers) {
    auto& calls = open.calls.at(caller);
    result.callers.emplace_back(caller, calls.front().serial);
    result.flag = result.flag && calls.front().flag != 0;
    calls.pop_front();
    if (calls.empty()) open.calls.erase(caller);
  }
  return true;
}

void gatherings::settle(const view& members, std::vector<gathering_result>& results) {
  for (auto at = open_.begin(); at != open_.end();) {
    gathering& open = at->second;
    const auto callers = required(members, open.team);
    const std::set<member_id> wanted{callers.begin(), callers.end()};
    std::erase_if(open.calls, [&](const auto& each) { return !wanted.contains(each.first); });
    for (gathering_result next{at->first}; take_round(open, callers, next); next = {at->first}) results.push_back(next);
    at = open.calls.empty() ? open_.erase(at) : std::next(at);
  }
}

bool gatherings::has_called(member_id member, gathering_key key) const {
  const auto found = open_.find(key);
  return found != open_.end() && found->second.calls.contains(member);
}

bool gatherings::waits_for(const view& members, member_id member) const {
  return std::ranges::any_of(open_, [&](const auto& each) {
    return !each.second.calls.contains(member) && std::ranges::count(required(members, each.second.team), member) != 0;
  });
}

void gatherings::encode(byte_writer& out) const {
  out.put(ended_);
  put_list(out, open_, [&](const auto& open) {
    out.put(open.first);
    put_list(out, open.second.team, [&](member_id each) { out.put(each); });
    put_list(out, open.second.calls, [&](const auto& calls) {
      out.put(calls.first);
      put_list(out, calls.second, [&](const open_call& each) { out.put(each); });
    });
  });
}

gatherings gatherings::decode(byte_reader& in) {
  gatherings all;
  all.ended_ = in.get<std::uint64_t>();
  get_list(in, [&] {
    gathering& open = all.open_[in.get<gathering_key>()];
    get_list(in, [&] { open.team.push_back(in.get<member_id>()); });
    get_list(in, [&] {
      const auto caller = in.get<member_id>();
      get_list(in, [&] { open.calls[caller].push_back(in.get<open_call>()); });
    });
  });
  return all;
}

}  // namespace comm::detail
