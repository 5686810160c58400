// Plays a script against a real rank: frames from the other rank and from a guest, between the rank's own operations.
// The first step is a `stage`; each of the others starts with an `act`.
#pragma once

#include "tests/fuzz/rank_rig.hpp"
#include "tests/fuzz/target.hpp"

namespace comm::fuzz {

struct stage {
  std::uint8_t rank = 0;
  std::uint8_t by_mailbox = 0;
  memory_mode memory = memory_mode::none;
  std::uint8_t bulk = static_cast<std::uint8_t>(bulk_method::read);
};

enum class act : std::uint8_t {
  // The peer's
  frame,
  frame_with_segment,
  introduce,  ///< an address, which is then sealed
  echo,       ///< flips for the oldest frame that the rank has sent to the peer, which comes back
  skip,       ///< the number of such frames not to echo
  hang_up,
  jam,           ///< the link is full, or is so no longer
  keep_writing,  ///< lent memory cannot be reclaimed, or can again
  end_transfer,  ///< an `errc`
  // The rank's; a `deed` follows
  recv,
  probe,  ///< and then receive what it has found
  send,
  get,
  put,
  flush,
  withdraw,
  collective,
  chore,
  cancel,
  close,
  // The script's
  switch_peer,  ///< between the other rank and the guest
  hurry,        ///< the rank takes no turns between steps, or does again
  wait,         ///< a 16-bit number of milliseconds
  count
};

struct deed {
  std::uint16_t size = 0;
  /// A tag, a `chore`, or which of several operations.
  std::uint8_t which = 0;
  std::uint8_t flags = 0;

  static constexpr std::uint8_t times_out = 1;
  /// A receive from any source; a synchronous send; a fence; an immediate close.
  static constexpr std::uint8_t other_way = 2;
  static constexpr std::uint8_t shared = 4;
};

/// In a frame these stand for what a script cannot know.
inline constexpr std::uint64_t the_rank = 0x4b4e41525f454854;
inline constexpr std::uint64_t the_root = 0x544f4f525f454854;
/// The numbers after it stand for the replicas.
inline constexpr std::uint64_t the_director = 0x524f544345524930;

class frame_player {
public:
  /// The rank has exposed so many bytes as region 1, which is writable, and as region 2.
  static constexpr std::size_t region_size = 8192;

  explicit frame_player(bytes_view input);
  /// Checks that each operation ends exactly once.
  ~frame_player();

  [[nodiscard]] rank_rig& rig() noexcept { return rig_; }
  [[nodiscard]] int other_rank() const { return rig_.world().next(); }
  /// Those of the rank's operations that have ended so far.
  [[nodiscard]] const std::vector<status>& outcomes() const noexcept { return outcomes_; }
  /// Whether the script has said anything that may end the job in good order.
  [[nodiscard]] bool may_have_ended() const { return member_has_noticed_ || rig_.root_has_ended(); }
  /// Whether a message from a third worker still arrives, and an answer leaves.
  bool serves_witness();

private:
  void play(bytes_view step);
  void receive(bytes frame, descriptor fd = {});
  void perform(act what, const deed& how);
  void perform_collective(const deed& how);
  template <class Result>
  void start(operation<Result>&& work, const deed& how, std::function<void(completion&)> then);

  std::array<bytes, 2> exposed_{bytes(region_size), bytes(region_size)};
  std::deque<team> teams_;
  std::vector<ticket> tickets_;
  std::vector<status> outcomes_;
  rank_rig rig_;
  std::array<region, 2> regions_;
  int peer_ = other_rank();
  bool hurries_ = false;
  bool member_has_noticed_ = false;
};

}  // namespace comm::fuzz
