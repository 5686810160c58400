#pragma once

#include <set>

#include "libcomm/membership/gatherings.hpp"
#include "libcomm/membership/shard_map.hpp"

namespace comm::detail {

struct name_holding {
  member_id holder = no_member;
  /// The log entry that granted it.
  std::uint64_t since = 0;
  bytes record;
};

/// The first declaration of a kind of keyed actor, to which all later ones must fit.
struct kind_declaration {
  /// 0 if its state is kept in memory only.
  std::uint64_t store_id = 0;
  std::string layout;
  std::uint64_t since = 0;
};

/// What one log entry has done.
struct state_changes {
  struct outcome {
    member_id origin;
    std::uint64_t serial;
    bool is_granted;
  };

  std::uint64_t index = 0;
  bool has_new_view = false;
  bool has_new_shards = false;
  /// A shard has another owner. That takes back every `clear`, because mail may have to be returned and sent again.
  bool has_new_owners = false;
  std::vector<std::pair<member_info, departure>> departed;
  /// In order. A name that is freed has no holder.
  std::vector<std::pair<std::string, name_holding>> names;
  std::vector<gathering_result> gatherings;
  std::vector<outcome> outcomes;
};

/// All that the members of a job know alike, because each applies the same log. A command that does not fit the state
/// is refused, and changes nothing.
class job_state {
public:
  explicit job_state(std::vector<member_info> founders);

  state_changes apply(const log_entry& entry);

  /// The number of entries applied.
  [[nodiscard]] std::uint64_t index() const noexcept { return index_; }
  [[nodiscard]] const view_ptr& members() const noexcept { return view_; }
  /// Null until a kind of keyed actor is declared.
  [[nodiscard]] const shard_map_ptr& shards() const noexcept { return shards_; }
  [[nodiscard]] const std::map<std::string, name_holding>& names() const noexcept { return names_; }
  [[nodiscard]] const std::map<std::string, kind_declaration>& kinds() const noexcept { return kinds_; }
  [[nodiscard]] const gatherings& calls() const noexcept { return gatherings_; }
  [[nodiscard]] bool has_removed(member_id member) const { return member < next_id_ && view_->find(member) == nullptr; }
  /// The serial of that member's last command.
  [[nodiscard]] std::uint64_t serial_of(member_id member) const;

  /// For a rank that joins.
  [[nodiscard]] bytes encode() const;
  /// Throws `comm::error`.
  static job_state decode(bytes_view data);

private:
  bool carry_out(const command& order, state_changes& changes);
  bool clear(member_id origin, byte_reader& in);
  bool admit(byte_reader& in, state_changes& changes);
  bool change_name(const command& order, state_changes& changes);
  bool declare(byte_reader& in, state_changes& changes);
  bool place(member_id origin, byte_reader& in, state_changes& changes);
  template <class Edit>
  void edit_view(state_changes& changes, Edit edit);
  void remove(const std::vector<std::pair<member_id, departure>>& removals, state_changes& changes);
  void let_leavers_go(state_changes& changes);

  std::uint64_t index_ = 0;
  view_ptr view_;
  member_id next_id_;
  /// For each rank whose process has gone, how many it has had.
  std::map<int, int> predecessors_;
  std::map<member_id, std::uint64_t> serials_;
  /// For each member that is leaving, those who need it no more.
  std::map<member_id, std::set<member_id>> cleared_;
  std::map<std::string, name_holding> names_;
  gatherings gatherings_;
  std::map<std::string, kind_declaration> kinds_;
  shard_map_ptr shards_;
};

}  // namespace comm::detail
