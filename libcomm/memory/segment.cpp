#include "libcomm/memory/segment.hpp"

#include <algorithm>
#include <deque>
#include <mutex>

#include "libcomm/key.hpp"
#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/memory/shared_file.hpp"

namespace comm::detail {

class segment {
public:
  /// [handed back] a holder releases when it drops its reference; the sole holder acquires before it writes.
  struct header {
    std::atomic<std::uint64_t> holders;
    std::uint64_t id;
  };

  explicit segment(shared_file file) : file_{std::move(file)} {
    if (file_.memory().size() <= page_size) throw error{errc::protocol_error, "its shared buffer is too short"};
  }

  [[nodiscard]] header& head() const noexcept { return *reinterpret_cast<header*>(file_.memory().data()); }
  [[nodiscard]] std::span<std::byte> data() const noexcept { return file_.memory().subspan(page_size); }
  [[nodiscard]] std::uint64_t holders() const noexcept {
    return head().holders.load(std::memory_order_acquire);  // [handed back]
  }
  [[nodiscard]] int fd() const noexcept { return file_.fd(); }

private:
  shared_file file_;
};

namespace {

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
      return candidate->data().size() == capacity && candidate->holders() == 0;
    });
    auto result = found != made_.end() ? *found : make(capacity);
    result->head().holders.store(1, std::memory_order_relaxed);
    return result;
  }

private:
  static constexpr std::size_t most_bytes = std::size_t{256} << 20;
  static constexpr std::size_t most_segments = 16;

  std::shared_ptr<segment> make(std::size_t capacity) {
    auto fresh = std::make_shared<segment>(shared_file::create("comm-buffer", page_size + capacity));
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
  return std::make_shared<segment>(shared_file::open(std::move(fd)));
}

buffer borrow_shared(std::shared_ptr<segment> from, std::size_t offset, std::size_t size) {
  const auto whole = from->data();
  if (offset > whole.size() || size > whole.size() - offset)
    throw error{errc::protocol_error, "it named bytes outside a shared buffer"};
  return buffer_access::make(new shared_storage{std::move(from)}, whole.subspan(offset, size));
}

}  // namespace comm::detail
