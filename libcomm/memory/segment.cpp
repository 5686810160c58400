#include "libcomm/memory/segment.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "libcomm/key.hpp"
#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/memory/shared_file.hpp"
#include "libcomm/os/fence.hpp"

namespace comm::detail {

class segment {
public:
  /// [handed back] a holder releases when it drops its reference; the sole holder acquires before it writes.
  struct header {
    std::atomic<std::uint64_t> holders;
    std::uint64_t id;
    /// A peer that was cut off may still write it then, so it is not used for another buffer.
    std::atomic<std::uint64_t> was_exposed;
    /// Apart from `holders`, whose changes would take their line from those who check them.
    alignas(128) std::array<guard_word, 496> guards;
  };
  static_assert(sizeof(header) == page_size);

  explicit segment(shared_file file) : file_{std::move(file)} {
    if (file_.memory().size() <= page_size) throw error{errc::protocol_error, "its shared buffer is too short"};
  }

  [[nodiscard]] header& head() const noexcept { return *reinterpret_cast<header*>(file_.memory().data()); }
  [[nodiscard]] std::span<std::byte> data() const noexcept { return file_.memory().subspan(page_size); }
  [[nodiscard]] std::uint64_t holders() const noexcept {
    return head().holders.load(std::memory_order_acquire);  // [handed back]
  }
  [[nodiscard]] int fd() const noexcept { return file_.fd(); }
  [[nodiscard]] file_location location() const noexcept { return file_.location(); }

private:
  shared_file file_;
};

namespace {

constexpr const char* label = "comm-buffer";

/// Finds the segment of an address, among those that this process has made or has been sent.
class segment_index {
public:
  static segment_index& instance() {
    static auto* index = new segment_index;  // never destroyed: buffers may outlive main
    return *index;
  }

  std::shared_ptr<segment> add(shared_file file) {
    const auto erase = [this](segment* gone) {
      {
        const std::lock_guard lock{mutex_};
        by_start_.erase(gone->data().data());
      }
      delete gone;
    };
    std::shared_ptr<segment> made{new segment{std::move(file)}, erase};
    const std::lock_guard lock{mutex_};
    by_start_.emplace(made->data().data(), made);
    return made;
  }

  /// The last that starts at or before `address`, if any.
  std::shared_ptr<segment> before(const std::byte* address) {
    const std::lock_guard lock{mutex_};
    const auto behind = by_start_.upper_bound(address);
    return behind == by_start_.begin() ? nullptr : std::prev(behind)->second.lock();
  }

private:
  std::mutex mutex_;
  std::map<const std::byte*, std::weak_ptr<segment>> by_start_;
};

struct shared_storage final : storage {
  explicit shared_storage(std::shared_ptr<segment> held) : storage{memory_kind::shared}, home{std::move(held)} {}
  ~shared_storage() override { home->head().holders.fetch_sub(1, std::memory_order_release); }  // [handed back]

  [[nodiscard]] bool has_one_holder() const noexcept override {
    return storage::has_one_holder() && home->holders() == 1;
  }

  std::shared_ptr<segment> home;
};

/// Caches the segments that this process created last. One whose holder died never becomes free, and is evicted by age.
class segment_pool {
public:
  static segment_pool& instance() {
    static auto* pool = new segment_pool;  // never destroyed: buffers may outlive main
    return *pool;
  }

  std::shared_ptr<segment> take(std::size_t capacity) {
    const std::lock_guard lock{mutex_};
    const auto found = std::find_if(made_.begin(), made_.end(), [&](const auto& candidate) {
      return candidate->data().size() == capacity && candidate->holders() == 0 && candidate->head().was_exposed == 0;
    });
    auto result = found != made_.end() ? *found : make(capacity);
    result->head().holders.store(1, std::memory_order_relaxed);
    return result;
  }

private:
  static constexpr std::size_t most_bytes = std::size_t{256} << 20;
  static constexpr std::size_t most_segments = 16;

  std::shared_ptr<segment> make(std::size_t capacity) {
    auto fresh = segment_index::instance().add(shared_file::create(label, page_size + capacity));
    fresh->head().id = random_value<std::uint64_t>() | 1U;
    made_.push_back(fresh);
    bytes_ += capacity;
    for (; bytes_ > most_bytes || made_.size() > most_segments; made_.pop_front())
      bytes_ -= made_.front()->data().size();
    return fresh;
  }

  std::mutex mutex_;
  std::deque<std::shared_ptr<segment>> made_;
  std::size_t bytes_ = 0;
};

}  // namespace

buffer allocate_shared(std::size_t size) {
  return borrow_shared(segment_pool::instance().take(size_class(size)), 0, size);
}

segment_part lend_shared(const buffer& data) {
  const segment& home = *static_cast<const shared_storage*>(buffer_access::owner(data))->home;
  home.head().holders.fetch_add(1, std::memory_order_relaxed);
  return {home.head().id, home.fd(), home.data().size(), static_cast<std::size_t>(data.data() - home.data().data())};
}

std::shared_ptr<segment> open_segment(descriptor fd) {
  return segment_index::instance().add(shared_file::open(std::move(fd)));
}

buffer borrow_shared(std::shared_ptr<segment> from, std::size_t offset, std::size_t size) {
  const auto whole = from->data();
  if (offset > whole.size() || size > whole.size() - offset)
    throw error{errc::protocol_error, "it named bytes outside a shared buffer"};
  return buffer_access::make(new shared_storage{std::move(from)}, whole.subspan(offset, size));
}

// Regions

std::unique_ptr<segment_exposure> segment_exposure::of(std::span<const std::byte> memory) {
  auto home = segment_index::instance().before(memory.data());
  if (!home) return nullptr;
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(memory.data()) - reinterpret_cast<std::uintptr_t>(home->data().data());
  if (offset >= home->data().size() || memory.size() > home->data().size() - offset) return nullptr;
  const std::uint64_t cookie = random_value<std::uint64_t>() | 1U;
  auto& guards = home->head().guards;
  for (std::size_t place = 0; place < guards.size(); ++place) {
    // Other holders of the buffer may be exposing it too.
    if (std::uint64_t free = 0; !guards[place].compare_exchange_strong(free, cookie)) continue;
    home->head().was_exposed = 1;
    const auto [pid, fd] = home->location();
    return std::make_unique<segment_exposure>(std::move(home), guards[place],
                                              mapping_key{pid, fd, offset, cookie, place});
  }
  return nullptr;
}

segment_exposure::~segment_exposure() {
  guard_.store(0, std::memory_order_relaxed);
  full_fence();  // [guarded]
}

std::optional<mapped_region> mapped_region::open(const mapping_key& key, std::size_t size) {
  auto file = shared_file::open_at({key.pid, key.fd}, label);
  if (!file || file->memory().size() <= page_size) return std::nullopt;
  const auto home = std::make_shared<segment>(std::move(*file));
  const auto whole = home->data();
  if (key.guard >= home->head().guards.size() || key.offset > whole.size() || size > whole.size() - key.offset)
    return std::nullopt;
  // The cookie also proves that this is the right buffer.
  mapped_region opened{home, whole.subspan(key.offset, size), &home->head().guards[key.guard], key.cookie};
  return opened.is_open() ? std::optional{std::move(opened)} : std::nullopt;
}

}  // namespace comm::detail
