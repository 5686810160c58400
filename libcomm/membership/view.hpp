// Who is in a job, and who talks to whom about that.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "libcomm/address.hpp"

namespace comm::detail {

/// Names one process of a job. The founders have their ranks, and no later process gets a number that another has had.
using member_id = std::uint32_t;
inline constexpr member_id no_member = ~member_id{0};

enum class standing : std::uint8_t {
  joining,  ///< it votes, but some members may not know it yet
  serving,
  leaving,  ///< its keys move to others
};

enum class departure : std::uint8_t {
  died,     ///< a kernel has confirmed it
  cut_off,  ///< a member has lost it, and it may be alive
  overdue,  ///< it has missed a deadline
  left,
};

/// What a process tells the others as it starts.
struct member_record {
  worker_address address;
  std::uint32_t caf_version = 0;
  /// The id of its root actor, or 0.
  std::uint64_t root = 0;
  /// It shares its CPUs.
  bool is_crowded = false;
  /// As its launcher counts them, which also knows of jobs that have died whole.
  std::int32_t restarts = 0;

  [[nodiscard]] bytes encode() const;
  /// Throws `comm::error`.
  static member_record decode(bytes_view data);
};

struct member_info {
  member_id id = no_member;
  int rank = 0;
  /// How many processes have had its rank before it.
  int restarts = 0;
  standing state = standing::serving;
  /// Nothing is left on it that could call `regroup` or `agree`.
  bool has_finished = false;
  std::uint64_t host = 0;
  worker_id worker = 0;
  std::uint64_t root = 0;
  /// The log entry that admitted it; 0 for a founder.
  std::uint64_t since = 0;
  /// Its `member_record`, as it was first sent.
  bytes record;
};

/// Members of one view, by their places in it.
class member_set {
public:
  member_set() = default;
  explicit member_set(std::size_t size) : words_((size + 63) / 64) {}

  void add(std::size_t place) { words_[place / 64] |= std::uint64_t{1} << place % 64; }
  [[nodiscard]] bool has(std::size_t place) const { return (words_[place / 64] >> place % 64 & 1) != 0; }
  [[nodiscard]] std::size_t count() const;
  [[nodiscard]] bool includes(const member_set& other) const;
  /// True if that has added any.
  bool merge(const member_set& other);

  void encode(byte_writer& out) const { out.put_raw(std::as_bytes(std::span{words_})); }
  static member_set decode(byte_reader& in, std::size_t size);

private:
  std::vector<std::uint64_t> words_;
};

class view {
public:
  /// No member has more children in the tree.
  static constexpr std::size_t fan_out = 8;

  view(std::uint64_t number, std::vector<member_info> members);

  [[nodiscard]] std::uint64_t number() const noexcept { return number_; }
  /// By rank, but a member that is joining comes last, where it is a leaf of the tree.
  [[nodiscard]] const std::vector<member_info>& members() const noexcept { return members_; }
  [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }
  [[nodiscard]] const member_info& operator[](std::size_t place) const { return members_[place]; }
  /// Null for one that is no member.
  [[nodiscard]] const member_info* find(member_id id) const;
  [[nodiscard]] const member_info* find_rank(int rank) const;
  /// Members join one at a time. Null if none does.
  [[nodiscard]] const member_info* joiner() const noexcept;
  [[nodiscard]] int highest_rank() const noexcept { return members_[by_rank_.back()].rank; }
  [[nodiscard]] std::size_t place_of(member_id id) const { return places_.at(id); }

  /// More than half, or half with the lowest rank.
  [[nodiscard]] bool is_majority(const member_set& some) const;

  // While all is well, news travels along a tree whose root has the lowest rank.
  [[nodiscard]] static std::size_t parent_of(std::size_t place) noexcept { return (place - 1) / fan_out; }
  [[nodiscard]] std::vector<std::size_t> children_of(std::size_t place) const;
  /// The children and the parent.
  [[nodiscard]] std::vector<std::size_t> tree_neighbours(std::size_t place) const;
  [[nodiscard]] static std::size_t next_hop(std::size_t from, std::size_t to) noexcept;

  /// In trouble news also goes to the members whose ranks are 1, 4, 16 and so on away, so that no few members can hold
  /// it up. A member stands in for the ranks before it that are vacant or `skipped`.
  [[nodiscard]] std::vector<std::size_t> chord_neighbours(std::size_t place, const member_set& skipped) const;

private:
  [[nodiscard]] auto rank_at() const noexcept {
    return [this](std::size_t place) { return members_[place].rank; };
  }

  std::uint64_t number_;
  std::vector<member_info> members_;
  std::vector<std::size_t> by_rank_;
  std::map<member_id, std::size_t> places_;
};

using view_ptr = std::shared_ptr<const view>;

}  // namespace comm::detail
