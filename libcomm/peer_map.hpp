#pragma once

#include <map>
#include <vector>

namespace comm::detail {

/// State for each present peer, by its number. Numbers keep growing as clients come and go, so only the low ones,
/// which ranks have, are found through an array. Entries keep their address, and are visited in order.
template <class T>
class peer_map {
public:
  /// Null if there is none.
  [[nodiscard]] T* find(int peer) noexcept {
    const auto index = static_cast<std::size_t>(peer);
    return index < low_.size() ? low_[index] : find_high(peer);
  }
  [[nodiscard]] const T* find(int peer) const noexcept { return const_cast<peer_map*>(this)->find(peer); }

  /// Gives the entry that is there, or makes one from `args`.
  template <class... Args>
  T& try_emplace(int peer, Args&&... args) {
    T& entry = entries_.try_emplace(peer, std::forward<Args>(args)...).first->second;
    if (const auto index = static_cast<std::size_t>(peer); index < low_numbers) {
      if (index >= low_.size()) low_.resize(index + 1);
      low_[index] = &entry;
    }
    return entry;
  }

  /// The entry is out of the map before its destructor runs.
  void erase(int peer) {
    if (const auto index = static_cast<std::size_t>(peer); index < low_.size()) low_[index] = nullptr;
    const auto removed = entries_.extract(peer);
  }
  void clear() {
    while (!entries_.empty()) erase(entries_.begin()->first);
  }

  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] auto begin() noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() noexcept { return entries_.end(); }
  [[nodiscard]] auto begin() const noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() const noexcept { return entries_.end(); }

private:
  static constexpr std::size_t low_numbers = 1024;

  [[gnu::noinline]] T* find_high(int peer) noexcept {
    const auto found = entries_.find(peer);
    return found != entries_.end() ? &found->second : nullptr;
  }

  std::map<int, T> entries_;
  std::vector<T*> low_;
};

}  // namespace comm::detail
