#include "actors/caf/exit_watch.hpp"

#include <map>
#include <mutex>
#include <unordered_map>

namespace comm::detail {

struct exit_watch::list {
  std::map<std::uint64_t, handler> handlers;
  std::uint64_t last_number = 0;
};

namespace {

struct watched_actors {
  /// Never destroyed, because a job in a global variable may end after it would be.
  static watched_actors& instance() {
    static auto* const all = new watched_actors;
    return *all;
  }

  /// Also guards the lists.
  std::mutex mutex;
  std::unordered_map<const caf::abstract_actor*, std::shared_ptr<exit_watch::list>> lists;
};

/// The one attachable of a watched actor holds this.
class attachment_state {
public:
  explicit attachment_state(const caf::abstract_actor& actor) noexcept : actor_{&actor} {}
  attachment_state(const attachment_state&) = delete;
  attachment_state& operator=(const attachment_state&) = delete;
  /// A proxy can be destroyed without ending.
  ~attachment_state() { take_handlers(); }

  std::map<std::uint64_t, exit_watch::handler> take_handlers() {
    if (actor_ == nullptr) return {};
    auto& all = watched_actors::instance();
    const std::lock_guard lock{all.mutex};
    return std::exchange(all.lists.extract(std::exchange(actor_, nullptr)).mapped()->handlers, {});
  }

private:
  const caf::abstract_actor* actor_;
};

}  // namespace

exit_watch::exit_watch(caf::abstract_actor& actor, handler on_exit) {
  auto& all = watched_actors::instance();
  std::unique_lock lock{all.mutex};
  auto& known = all.lists[&actor];
  const bool is_first = !known;
  if (is_first) known = std::make_shared<list>();
  list_ = known;
  list_->handlers.emplace_hint(list_->handlers.end(), number_ = ++list_->last_number, std::move(on_exit));
  lock.unlock();
  if (!is_first) return;
  actor.attach_functor([state = std::make_shared<attachment_state>(actor)](const caf::error& reason) {
    for (const auto& [number, each] : state->take_handlers()) each(reason);
  });
}

exit_watch& exit_watch::operator=(exit_watch&& other) noexcept {
  exit_watch taken{std::move(other)};
  std::swap(list_, taken.list_);
  std::swap(number_, taken.number_);
  return *this;
}

exit_watch::~exit_watch() {
  if (!list_) return;
  std::unique_lock lock{watched_actors::instance().mutex};
  // What the handler holds may end an actor, so it is destroyed outside the lock.
  const auto removed = list_->handlers.extract(number_);
  lock.unlock();
}

}  // namespace comm::detail
