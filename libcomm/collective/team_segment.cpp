#include "libcomm/collective/team_segment.hpp"

#include "libcomm/key.hpp"
#include "libcomm/memory/segment.hpp"
#include "libcomm/os/fence.hpp"

namespace comm::detail {
namespace {

constexpr const char* label = "comm-team";

}  // namespace

std::size_t team_segment::bodies_offset(int size) noexcept {
  return round_up(heads_offset + 2 * sizeof(head) * size, page_size);
}

team_segment team_segment::create(int rank, int size) {
  team_segment made{shared_file::create(label, file_size(size)), rank, size};
  made.cookie().store(random_value<std::uint64_t>() | 1U, std::memory_order_relaxed);
  return made;
}

std::optional<team_segment> team_segment::open(const invitation& from, int rank, int size) {
  auto file = from.cookie != 0 ? shared_file::open_at(from.place, label) : std::nullopt;
  if (!file || file->memory().size() != file_size(size)) return std::nullopt;
  team_segment opened{std::move(*file), rank, size};
  if (opened.cookie().load(std::memory_order_relaxed) != from.cookie) return std::nullopt;
  return opened;
}

team_segment::invitation team_segment::invite() const noexcept {
  return {file_.location(), cookie().load(std::memory_order_relaxed)};
}

void team_segment::order_posts_before_flags() noexcept {
  full_fence();  // [roused]
}

bool team_segment::sleep_until_posted() noexcept {
  is_asleep_ = true;
  sleep_flags()[rank_].store(1, std::memory_order_relaxed);
  full_fence();  // [roused]
  return !all_have_posted();
}

bool team_segment::fill_poll_hint(poll_hint& hint) noexcept {
  if (all_have_posted()) return false;
  const int awaited = seen_;
  return hint.watch(heads_[awaited].tag) && !has_posted(awaited);
}

}  // namespace comm::detail
