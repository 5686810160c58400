// The calls of `regroup` and `agree` that wait for each other. The log gives all members the same calls and deaths in
// the same order, so all come to the same results.
#pragma once

#include <deque>

#include "libcomm/membership/log_entry.hpp"

namespace comm::detail {

struct gathering_key {
  enum class purpose : std::uint32_t { regroup, agree };

  purpose what = purpose::regroup;
  /// The team's, or 0 for the whole job.
  std::uint32_t context = 0;

  auto operator<=>(const gathering_key&) const = default;
};

struct gathering_call {
  gathering_key key;
  bool flag = true;
  /// It waits until so many take part.
  std::uint32_t least = 0;
  /// In the team's order. Empty for the whole job.
  std::vector<member_id> team;

  [[nodiscard]] bytes encode() const;
  static gathering_call decode(byte_reader& in);
};

struct gathering_result {
  gathering_key key;
  /// In the order of the team, or of their ranks; each with the serial of its call.
  std::vector<std::pair<member_id, std::uint64_t>> callers;
  bool flag = true;
  /// Counts the job's results.
  std::uint64_t number = 0;
};

class gatherings {
public:
  /// Those who must make such a call before it ends.
  [[nodiscard]] static std::vector<member_id> required(const view& members, const std::vector<member_id>& team);

  void add(member_id caller, std::uint64_t serial, gathering_call call);
  void hurry(member_id caller, gathering_key key, std::uint64_t serial);
  void withdraw(member_id caller, gathering_key key, std::uint64_t serial);
  /// Ends those that all have called, and forgets the calls of those who are not required.
  void settle(const view& members, std::vector<gathering_result>& results);

  [[nodiscard]] bool has_called(member_id member, gathering_key key) const;
  [[nodiscard]] bool waits_for(const view& members, member_id member) const;

  void encode(byte_writer& out) const;
  static gatherings decode(byte_reader& in);

private:
  struct open_call {
    std::uint64_t serial;
    std::uint32_t flag;
    std::uint32_t least;
  };

  struct gathering {
    std::vector<member_id> team;
    /// None is empty.
    std::map<member_id, std::deque<open_call>> calls;
  };

  /// False if a call is missing.
  bool take_round(gathering& open, const std::vector<member_id>& callers, gathering_result& result);

  std::map<gathering_key, gathering> open_;
  std::uint64_t ended_ = 0;
};

}  // namespace comm::detail
