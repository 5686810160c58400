#include "libcomm/membership/suspicions.hpp"

#include <algorithm>

namespace comm::detail {

bool suspicions::add(const view& members, finding found) {
  if (found.how != departure::cut_off) found.accuser = found.suspect;
  return found.how < departure::left && members.find(found.accuser) != nullptr &&
         members.find(found.suspect) != nullptr && findings_.insert(found).second;
}

void suspicions::keep_only(const view& members) {
  std::erase_if(findings_, [&](const finding& each) {
    return members.find(each.accuser) == nullptr || members.find(each.suspect) == nullptr;
  });
}

suspicions::verdict suspicions::judge(const view& members) const {
  const member_set none{members.size()};
  verdict result{none, none, none};
  const auto drop = [&](std::size_t place, departure how) {
    if (result.dropped.has(place)) return;
    result.dropped.add(place);
    result.removals.emplace_back(members[place].id, how);
    result.needs_grace |= how == departure::cut_off;
  };
  std::vector<std::pair<std::size_t, std::size_t>> cuts;
  for (const finding& each : findings_) {
    const std::size_t place = members.place_of(each.suspect);
    result.suspects.add(place);
    if (each.how == departure::cut_off) cuts.emplace_back(members.place_of(each.accuser), place);
    if (each.how != departure::died) continue;
    result.dead.add(place);
    drop(place, each.how);
  }
  for (const finding& each : findings_)
    if (each.how == departure::overdue) drop(members.place_of(each.suspect), each.how);
  const auto is_mended = [&](const auto& cut) {
    return result.dropped.has(cut.first) || result.dropped.has(cut.second);
  };
  std::erase_if(cuts, is_mended);

  // A suspect whose own accusations have come here is within reach. Any other is behind the cut.
  member_set accusers = none;
  for (const auto& [accuser, suspect] : cuts) accusers.add(accuser);
  for (const auto& [accuser, suspect] : cuts)
    if (!accusers.has(suspect)) drop(suspect, departure::cut_off);

  // Of those who have lost only each other, drop the one that has lost most, or else the highest rank.
  for (std::erase_if(cuts, is_mended); !cuts.empty(); std::erase_if(cuts, is_mended)) {
    std::vector<int> losses(members.size());
    for (const auto& [accuser, suspect] : cuts) {
      ++losses[accuser];
      ++losses[suspect];
    }
    drop(losses.rend() - std::max_element(losses.rbegin(), losses.rend()) - 1, departure::cut_off);
  }
  return result;
}

}  // namespace comm::detail
