#include "libcomm/membership/ballot.hpp"

namespace comm::detail {

bool ballot_votes::is_quorum(const view& members, member_set voters) const {
  if (members.is_majority(voters)) return true;
  voters.merge(dead);
  return voters.count() == members.size();
}

bool ballot_votes::offer(const command& wanted) {
  if (offered_bytes_ + wanted.cost() > most_command_bytes ||
      !offers.try_emplace({wanted.origin, wanted.serial}, wanted).second)
    return false;
  offered_bytes_ += wanted.cost();
  return true;
}

bool ballot_votes::merge(ballot_votes&& other) {
  if (other.value) {
    if (!value) value = std::move(other.value);
    return accepted.merge(other.accepted);
  }
  if (value) return false;
  bool is_new = promised.merge(other.promised);
  if (other.latest && (!latest || latest->number < other.latest->number)) latest = std::move(other.latest);
  for (const auto& [name, wanted] : other.offers) is_new |= offer(wanted);
  return is_new;
}

void ballot_votes::encode(byte_writer& out) const {
  out.put(number);
  if (number.round == 0) return;
  dead.encode(out);
  out.put<std::uint8_t>(value ? 2 : latest ? 1 : 0);
  if (value) {
    value->encode(out);
    return accepted.encode(out);
  }
  if (latest) {
    out.put(latest->number);
    latest->entry.encode(out);
  }
  promised.encode(out);
  std::vector<command> commands;
  commands.reserve(offers.size());
  for (const auto& [name, wanted] : offers) commands.push_back(wanted);
  put_commands(out, commands);
}

ballot_votes ballot_votes::decode(byte_reader& in, std::size_t members) {
  ballot_votes votes;
  votes.number = in.get<ballot_number>();
  if (votes.number.round == 0) return votes;
  votes.dead = member_set::decode(in, members);
  votes.promised = votes.accepted = member_set{members};
  const auto stage = in.get<std::uint8_t>();
  if (stage == 2) {
    votes.value = log_entry::decode(in);
    votes.accepted = member_set::decode(in, members);
    return votes;
  }
  if (stage == 1) votes.latest = {in.get<ballot_number>(), log_entry::decode(in)};
  votes.promised = member_set::decode(in, members);
  for (const command& each : get_commands(in)) votes.offer(each);
  return votes;
}

}  // namespace comm::detail
