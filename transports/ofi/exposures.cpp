#include "transports/ofi/exposures.hpp"

#include <atomic>
#include <set>

#include "libcomm/os/fence.hpp"

namespace comm::detail::ofi {
namespace {

class registrar final : public memory_registrar {
public:
  registrar(std::weak_ptr<exposures> table, exposures::purpose use) : table_{std::move(table)}, use_{use} {}

  ~registrar() override {
    if (const auto table = table_.lock())
      for (const remote_key& key : keys_) table->release(key);
  }

  std::optional<remote_key> expose(std::span<std::byte> memory, access mode) override {
    const auto table = table_.lock();
    const auto key = table ? table->expose(memory, mode, use_) : std::nullopt;
    if (key) keys_.insert(*key);
    return key;
  }

  void withdraw(const remote_key& key) override {
    if (const auto table = table_.lock()) table->withdraw(key);
  }

  void release(const remote_key& key) override {
    keys_.erase(key);
    if (const auto table = table_.lock()) table->release(key);
  }

private:
  std::weak_ptr<exposures> table_;
  exposures::purpose use_;
  std::set<remote_key> keys_;
};

}  // namespace

std::unique_ptr<memory_registrar> make_registrar(std::weak_ptr<exposures> table, exposures::purpose use) {
  return std::make_unique<registrar>(std::move(table), use);
}

exposures::exposures(fabric_endpoint& target, registration_cache& cache)
    : target_{target}, cache_{cache}, guards_{target.allocate(capacity * sizeof(guard_word), FI_REMOTE_READ)} {}

std::optional<remote_key> exposures::expose(std::span<std::byte> memory, access mode, purpose use) {
  if (entries_.size() == capacity) return std::nullopt;
  const bool is_read_offer = use == purpose::offer && mode == access::read_only;
  entry added{++last_cookie_};
  remote_place place;
  if (!memory.empty()) {
    const std::uint64_t rights = mode == access::writable ? FI_REMOTE_READ | FI_REMOTE_WRITE : FI_REMOTE_READ;
    added.registered =
        is_read_offer ? cache_.acquire(memory, rights, target_) : cache_.acquire_uncached(memory, rights, target_);
    if (!added.registered) return std::nullopt;
    place = added.registered->place_of(memory.data());
  }
  if (free_guards_.empty()) free_guards_.push_back(static_cast<std::uint32_t>(entries_.size()));
  const exposure_key key{place, free_guards_.back(), is_read_offer && target_.owner().pins_pages(), added.cookie};
  free_guards_.pop_back();
  entries_.emplace(key.guard, std::move(added));
  set_guard(key.guard, key.cookie);
  return std::bit_cast<remote_key>(key);
}

void exposures::withdraw(const remote_key& key) {
  const auto parts = std::bit_cast<exposure_key>(key);
  if (!knows(parts)) return;
  set_guard(parts.guard, 0);
  // The owner may unmap the memory now, and a provider that works by address does not survive touching it then.
  if (!target_.owner().pins_pages()) entries_.at(parts.guard).registered = {};
}

void exposures::release(const remote_key& key) {
  const auto parts = std::bit_cast<exposure_key>(key);
  if (!knows(parts)) return;
  set_guard(parts.guard, 0);
  entries_.erase(parts.guard);
  free_guards_.push_back(parts.guard);
}

void exposures::release_all() {
  for (const auto& [guard, each] : entries_) set_guard(guard, 0);
  entries_.clear();
  free_guards_.clear();
}

bool exposures::knows(const exposure_key& key) const {
  const auto found = entries_.find(key.guard);
  return found != entries_.end() && found->second.cookie == key.cookie;
}

void exposures::set_guard(std::uint32_t index, guard_word value) const {
  std::atomic_ref{reinterpret_cast<guard_word*>(guards_.memory.data())[index]}.store(value);
  // A NIC must see the cleared guard no later than any change that the owner then makes to the memory.
  device_fence();
}

}  // namespace comm::detail::ofi
