#include "libcomm/collective/flat.hpp"

#include <algorithm>
#include <numeric>

#include "libcomm/collective/kernels.hpp"
#include "libcomm/memory/segment.hpp"

namespace comm::detail {
namespace {

/// The most that a rank combines for one call. Beyond it, the algorithms that share the work out are faster.
constexpr std::size_t most_combined = std::size_t{64} << 10;
static_assert(team_segment::capacity < crossovers{}.large, "only the orders of the small algorithms are known here");

/// Uneven shares start with the offset of each and of their end, which is this if they did not fit.
using share_offset = std::uint32_t;
constexpr share_offset too_large = ~share_offset{0};

/// Another core that reads this rank's post may take its cache lines away. The input has the same bytes.
bool can_use_input(const collective_call& call) noexcept {
  const std::less_equal<> not_after;
  return not_after(call.input.data() + call.input.size(), call.output.data()) ||
         not_after(call.output.data() + call.output.size(), call.input.data());
}

/// Combines a part of all posts in the very order of the algorithms with messages, so that both give the same bits.
/// Each function gives its result, which is a post or lies in `room`; the memory behind that is its scratch.
class fold {
public:
  /// No order needs more rooms for 256 ranks.
  static constexpr std::size_t most_rooms = 12;

  static std::size_t room_size(std::size_t size) noexcept { return round_up(size, strictest_alignment); }

  fold(const team_segment& posts, const collective_call& call, std::size_t offset, std::size_t size) noexcept
      : posts_{posts},
        call_{call},
        kernel_{find_kernel(call.operation, call.type.number)},
        offset_{offset},
        step_{room_size(size)},
        count_{size / call.type.size} {}

  /// As `doubling_allreduce`, over `corners` from `first` on. Each of the first `pairs` stands for two ranks.
  const std::byte* cube(int first, int corners, int pairs, std::byte* room) const {
    if (corners == 1) return first < pairs ? merge(room, input(2 * first), input(2 * first + 1)) : input(first + pairs);
    const std::byte* const left = cube(first, corners / 2, pairs, room);
    return merge(room, left, cube(first + corners / 2, corners / 2, pairs, room + step_));
  }

  /// As `tree_reduce` over `make_tree`.
  const std::byte* tree(int first, int last, int head, int radix, std::byte* room) const {
    if (last - first == 1) return input(first);
    const int width = (last - first + radix - 1) / radix;
    const int own = first + (head - first) / width * width;
    const std::byte* value = tree(own, std::min(own + width, last), head, radix, room);
    for (int at = own + width; at < last; at += width)
      value = merge(room, value, tree(at, std::min(at + width, last), at, radix, room + step_));
    for (int at = own - width; at >= first; at -= width)
      value = merge(room, tree(at, at + width, at, radix, room + step_), value);
    return value;
  }

  /// As `doubling_scan`: what `rank` has before the round at `distance`.
  const std::byte* window(int rank, int distance, std::byte* room) const {
    if (distance == 1) return input(rank);
    const std::byte* const own = window(rank, distance / 2, room);
    return rank < distance / 2 ? own : merge(room, window(rank - distance / 2, distance / 2, room + step_), own);
  }
  const std::byte* before(int rank, std::byte* room) const {
    const std::byte* value = input(rank - 1);
    for (int distance = 2; distance <= rank; distance *= 2)
      value = merge(room, window(rank - distance, distance, room + step_), value);
    return value;
  }

  const std::byte* merge(std::byte* result, const std::byte* left, const std::byte* right) const {
    if (kernel_ != nullptr)
      kernel_(result, left, right, count_);
    else
      call_.combine(result, left, right, count_);
    return result;
  }
  [[nodiscard]] const std::byte* input(int rank) const noexcept {
    return (rank == posts_.rank() ? call_.input.data() : posts_.post_of(rank)) + offset_;
  }

private:
  const team_segment& posts_;
  const collective_call& call_;
  combine_function* kernel_;
  std::size_t offset_;
  std::size_t step_;
  std::size_t count_;
};

}  // namespace

flat_collectives::flat_collectives(team_segment segment, const team_layout& ranks)
    : segment_{std::move(segment)}, is_crowded_{ranks.crowded()}, radix_{is_crowded_ ? crossovers{}.crowded_radix : 2} {
  const tree links = make_tree(ranks.all(), 0, radix_);
  if (links.parent >= 0) neighbours_.push_back(links.parent);
  for (const auto& child : links.children) neighbours_.push_back(child.rank);
}

// Posting

std::size_t flat_collectives::longest_post(const collective_call& call) const noexcept {
  using enum collective;
  constexpr std::size_t unfit = team_segment::capacity + 1;
  const std::size_t input = call.input.size();
  switch (call.kind) {
    case reduce:
    case allreduce:
    case scan:
    case exclusive_scan: return input * segment_.size() <= most_combined ? input : unfit;
    case gather: return call.uneven ? unfit : input;
    case scatter: return call.uneven ? unfit : call.output.size() * segment_.size();
    case allgather: return call.uneven ? std::ranges::max(call.output_counts) * call.type.size : input;
    case all_to_all: return call.uneven ? team_segment::capacity : input;
    default: return input;
  }
}

bool flat_collectives::post(const collective_call& call, std::uint64_t tag, bool has_sent_mail) noexcept {
  const std::size_t longest = longest_post(call);
  if (longest > team_segment::capacity) return false;
  std::byte* const slot = segment_.begin_round(longest);
  const bool only_root_posts = call.kind == collective::broadcast || call.kind == collective::scatter;
  if (call.kind == collective::all_to_all && call.uneven)
    post_uneven_shares(call, slot);
  else if (!only_root_posts || call.root == segment_.rank())
    copy_bytes(slot, call.input.data(), call.input.size());
  segment_.post(tag, has_sent_mail);
  return true;
}

bool flat_collectives::shares_fit(const collective_call& call) const noexcept {
  return call.input.size() <= team_segment::capacity - (segment_.size() + 1) * sizeof(share_offset);
}

void flat_collectives::post_uneven_shares(const collective_call& call, std::byte* slot) const noexcept {
  auto* const offsets = reinterpret_cast<share_offset*>(slot);
  const std::size_t start = (segment_.size() + 1) * sizeof(share_offset);
  offsets[segment_.size()] = too_large;
  if (!shares_fit(call)) return;
  std::size_t at = offsets[0] = start;
  for (int rank = 0; rank < segment_.size(); ++rank) offsets[rank + 1] = at += call.input_counts[rank] * call.type.size;
  copy_bytes(slot + start, call.input.data(), call.input.size());
}

// Collecting

std::size_t flat_collectives::offset_in_post(int rank, int share) const noexcept {
  share_offset offset = 0;
  std::memcpy(&offset, segment_.post_of(rank) + share * sizeof offset, sizeof offset);
  return offset;
}

bool flat_collectives::has_all_data(const collective_call& call) const noexcept {
  if (call.kind != collective::all_to_all || !call.uneven) return true;
  for (int rank = 0; rank < segment_.size(); ++rank)
    if (rank == segment_.rank() ? !shares_fit(call) : offset_in_post(rank, segment_.size()) == too_large) return false;
  return true;
}

std::optional<flat_collectives::misfit> flat_collectives::collect(const collective_call& call) {
  using enum collective;
  const int self = segment_.rank();
  const std::size_t output = call.output.size();
  if ((call.kind == gather || call.kind == collective::reduce) && self != call.root) return std::nullopt;
  switch (call.kind) {
    case barrier: break;
    case broadcast:
      if (self != call.root) copy_bytes(call.output.data(), segment_.post_of(call.root), output);
      break;
    case scatter: copy_bytes(call.output.data(), segment_.post_of(call.root) + self * output, output); break;
    case gather:
    case allgather:
    case dup:
    case split: join(call, 0, call.input.size()); break;
    case all_to_all:
      if (call.uneven) return collect_uneven_shares(call);
      join(call, self * (output / segment_.size()), output / segment_.size());
      break;
    default: this->reduce(call);
  }
  return std::nullopt;
}

void flat_collectives::join(const collective_call& call, std::size_t offset, std::size_t share) const noexcept {
  std::byte* at = call.output.data();
  for (int rank = 0; rank < segment_.size(); ++rank) {
    const std::size_t size = call.uneven ? call.output_counts[rank] * call.type.size : share;
    const bool is_own = rank == segment_.rank() && can_use_input(call);
    copy_bytes(at, (is_own ? call.input.data() : segment_.post_of(rank)) + offset, size);
    at += size;
  }
}

std::optional<flat_collectives::misfit> flat_collectives::collect_uneven_shares(
    const collective_call& call) const noexcept {
  std::byte* at = call.output.data();
  for (int rank = 0; rank < segment_.size(); ++rank) {
    const std::size_t expected = call.output_counts[rank] * call.type.size;
    if (rank == segment_.rank() && can_use_input(call)) {
      const std::size_t before = std::reduce(call.input_counts.begin(), call.input_counts.begin() + rank);
      copy_bytes(std::exchange(at, at + expected), call.input.data() + before * call.type.size, expected);
      continue;
    }
    const std::size_t end = std::min(offset_in_post(rank, segment_.rank() + 1), team_segment::capacity);
    const std::size_t start = std::min(offset_in_post(rank, segment_.rank()), end);
    if (end - start != expected) return misfit{rank, end - start, expected};
    copy_bytes(at, segment_.post_of(rank) + start, expected);
    at += expected;
  }
  return std::nullopt;
}

void flat_collectives::reduce(const collective_call& call) {
  const int self = segment_.rank();
  const int ranks = segment_.size();
  const std::size_t size = call.output.size();
  if (size == 0 || (call.kind == collective::exclusive_scan && self == 0)) return;
  std::size_t offset = 0;
  if (call.kind == collective::reduce_scatter)
    offset = call.uneven ? std::reduce(call.input_counts.begin(), call.input_counts.begin() + self) * call.type.size
                         : self * size;
  const fold posts{segment_, call, offset, size};
  std::byte* const output = call.output.data();
  // With two ranks every order is the same, and no room is needed.
  const bool is_scan = call.kind == collective::scan || call.kind == collective::exclusive_scan;
  if (ranks == 2 && !is_scan && (output == posts.input(self) || can_use_input(call)))
    return static_cast<void>(posts.merge(output, posts.input(0), posts.input(1)));

  const std::size_t rooms = fold::most_rooms * fold::room_size(size) + strictest_alignment;
  if (scratch_.size() < rooms) scratch_ = buffer{rooms};
  std::byte* room = scratch_.writable().data();
  room += -reinterpret_cast<std::uintptr_t>(room) % strictest_alignment;
  const int corners = static_cast<int>(std::bit_floor(static_cast<unsigned>(ranks)));
  const std::byte* result = nullptr;
  if (call.kind == collective::scan)
    result = posts.window(self, 2 * corners, room);
  else if (call.kind == collective::exclusive_scan)
    result = posts.before(self, room);
  else if (call.kind == collective::allreduce && !is_crowded_)
    result = posts.cube(0, corners, ranks - corners, room);
  else
    result = posts.tree(0, ranks, call.root, radix_, room);
  // A value that is combined with no other must still become 0 or 1.
  if (is_logical(call.operation) && result != room) result = posts.merge(room, result, result);
  std::memmove(output, result, size);
}

}  // namespace comm::detail
