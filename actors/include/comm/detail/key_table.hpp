// The keys of one replica, each with its state.
#pragma once

#include <comm/detail/stage_body.hpp>

namespace comm::detail {

/// A hash table with open addressing, whose entries never move. They are visited in an order that follows from the
/// calls alone, so a simulation replays.
template <class Key, class State>
class key_table {
public:
  struct entry {
    entry(Key own, std::size_t its_hash, std::uint32_t at) : key{std::move(own)}, hash{its_hash}, place{at} {}

    const Key key;
    State state{};
    const std::size_t hash;
    const std::uint32_t place;
  };

  [[nodiscard]] std::size_t size() const noexcept { return used_ - free_.size(); }

  /// Gives the entry whose key `matches`, or else one with `make_key()`, and whether it is new.
  std::pair<entry*, bool> find_or_add(std::size_t hash, auto matches, auto make_key) {
    const std::uint32_t tag = tag_for(hash);
    for (std::size_t at = tag & mask(); slots_[at].number != 0; at = (at + 1) & mask()) {
      if (slots_[at].tag != tag) continue;
      if (entry& found = *cell(slots_[at].number - 1); matches(found.key)) return {&found, false};
    }
    return {&add(make_key(), hash), true};
  }
  template <class Same>
  std::pair<entry*, bool> find_or_add(Same&& key, std::size_t hash) {
    const auto matches = [&](const Key& other) { return keys::same<Key>(key, other); };
    return find_or_add(hash, matches, [&] { return Key(std::forward<Same>(key)); });
  }

  /// Has the memory of several keys fetched at once, where each search would wait for its own. Unless it is
  /// inlined, GCC takes it for a function without effects, and drops the call.
  [[gnu::always_inline]] void prefetch(std::span<const std::size_t> hashes) noexcept {
    if (size() < 1024) return;
    for (const std::size_t each : hashes) __builtin_prefetch(&slots_[tag_for(each) & mask()]);
    for (const std::size_t each : hashes) {
      std::size_t at = tag_for(each) & mask();
      while (slots_[at].number != 0 && slots_[at].tag != tag_for(each)) at = (at + 1) & mask();
      if (slots_[at].number == 0) continue;
      const auto* found = &cell(slots_[at].number - 1);
      __builtin_prefetch(found);
      __builtin_prefetch(reinterpret_cast<const char*>(found) + std::min<std::size_t>(sizeof *found, 64) - 1);
    }
  }

  void erase(entry& gone) {
    const std::uint32_t place = gone.place;
    std::size_t hole = tag_for(gone.hash) & mask();
    while (slots_[hole].number != place + 1) hole = (hole + 1) & mask();
    // Later slots of the run move up, so that no search has to step over a hole.
    for (std::size_t at = (hole + 1) & mask(); slots_[at].number != 0; at = (at + 1) & mask())
      if (((at - slots_[at].tag) & mask()) >= ((at - hole) & mask())) slots_[std::exchange(hole, at)] = slots_[at];
    slots_[hole] = {};
    cell(place).reset();
    free_.push_back(place);
    if (size() == 0 && slots_.size() > least_slots) clear();
  }

  /// `visit(entry&)` may erase that entry.
  void for_each(auto visit) {
    for (std::uint32_t place = 0; place < used_; ++place)
      if (auto& each = cell(place)) visit(*each);
  }

  /// Keeps the memory of a small table, which is likely to fill again.
  void clear() {
    chunks_.resize(std::min<std::size_t>(chunks_.size(), 1));
    for (std::uint32_t place = 0; place < std::min(used_, chunk_size); ++place) cell(place).reset();
    slots_ = std::vector<slot>(least_slots);
    free_ = std::vector<std::uint32_t>{};
    used_ = 0;
  }

private:
  static constexpr std::uint32_t chunk_size = std::bit_floor(std::clamp<std::size_t>(16384 / sizeof(entry), 1, 256));
  /// A few keys seldom collide in so many, and each collision is a branch that the CPU cannot predict.
  static constexpr std::size_t least_slots = 512;
  static constexpr std::size_t most_keys = std::size_t{1} << 31;

  struct slot {
    std::uint32_t tag = 0;
    /// One more than the entry's place; 0 for a free slot.
    std::uint32_t number = 0;
  };
  /// A text with a number then fills one cache line, and does not straddle two.
  struct alignas(std::max<std::size_t>(64, alignof(entry))) chunk {
    std::array<std::optional<entry>, chunk_size> cells;
  };

  static std::uint32_t tag_for(std::size_t hash) noexcept { return static_cast<std::uint32_t>(keys::mix(hash)); }
  [[nodiscard]] std::size_t mask() const noexcept { return slots_.size() - 1; }
  std::optional<entry>& cell(std::uint32_t place) noexcept {
    return chunks_[place / chunk_size]->cells[place % chunk_size];
  }

  void occupy(slot taken) noexcept {
    std::size_t at = taken.tag & mask();
    while (slots_[at].number != 0) at = (at + 1) & mask();
    slots_[at] = taken;
  }

  [[gnu::noinline]] entry& add(Key key, std::size_t hash) {
    if (size() == most_keys) throw error{errc::exhausted, "one replica cannot have more than 2^31 keys"};
    if (2 * (size() + 1) > slots_.size())
      for (const slot each : std::exchange(slots_, std::vector<slot>(2 * slots_.size())))
        if (each.number != 0) occupy(each);
    const std::uint32_t place = free_.empty() ? used_ : free_.back();
    if (place / chunk_size == chunks_.size()) chunks_.push_back(std::make_unique<chunk>());
    entry& added = cell(place).emplace(std::move(key), hash, place);
    free_.empty() ? void(++used_) : free_.pop_back();
    occupy({tag_for(hash), place + 1});
    return added;
  }

  std::vector<slot> slots_ = std::vector<slot>(least_slots);
  std::vector<std::unique_ptr<chunk>> chunks_;
  std::vector<std::uint32_t> free_;
  std::uint32_t used_ = 0;
};

/// The base of the keyed stages: their table, its part in checkpoints, and when each key is due.
/// `Derived` has `due_of(state)`, the watermark at which `on_due(entry&, outputs)` is to be called, if any.
template <class Derived, class Key, class State>
class keyed_base : public stage_body {
public:
  explicit keyed_base(const body_setup& setup) : which_{setup.which} {}

  bool advance(event_time watermark, outputs out) override {
    watermark_ = std::max(watermark_, watermark);
    for (std::size_t done = 0; !schedule_.empty() && schedule_.begin()->first <= watermark; ++done) {
      // A watermark may close more windows than the next stage should get at once.
      if (done == most_at_once) return false;
      auto first = schedule_.extract(schedule_.begin());
      self().on_due(*first.value().second, out);
    }
    return true;
  }
  bool wind_up(outputs out) override { return advance(event_time::max(), out); }

  void save([[maybe_unused]] state_writer& out) override {
    if constexpr (storable<std::pair<Key, State>>)
      table_.for_each([&](entry& each) { out.shard(keys::shard_for(each.hash)).save(std::tie(each.key, each.state)); });
  }
  void restore([[maybe_unused]] decoder& in, [[maybe_unused]] std::optional<std::size_t> shard) override {
    if constexpr (storable<std::pair<Key, State>>) {
      while (!in.in.rest().empty()) {
        Key key{};
        in.load(key);
        const std::size_t hash = keys::hash(key);
        if (keys::shard_for(hash) != shard)
          throw error{errc::mismatch, "a key of the checkpoint hashes otherwise now: its std::hash has changed"};
        entry& restored = *table_.find_or_add(std::move(key), hash).first;
        in.load(restored.state);
        reschedule(restored, std::nullopt);
      }
    }
  }

protected:
  using entry = typename key_table<Key, State>::entry;
  using due_time = std::optional<event_time>;

  /// Calls `use(entry&, at)` for each of so many items, with the entry of the key `key_at(at)`.
  void for_each_item(std::size_t count, step_counter& counter, auto key_at, auto use) {
    keys::key_group group{key_at};
    for (std::size_t first = 0; first < count; first += group.most) {
      const std::span<const std::size_t> hashes = group.load(first, count);
      table_.prefetch(hashes);
      for (std::size_t i = 0; i < hashes.size(); ++i) {
        if (!counter.step()) return;
        const auto [found, is_new] = table_.find_or_add(group.take(i), hashes[i]);
        if (is_new) check_key(*found);
        use(*found, first + i);
      }
    }
  }
  /// The same for pairs of a key and a value. `use` gets the entry, the value and its place.
  template <class Value>
  void for_each_pair(batch& in, step_counter& counter, auto use) {
    auto& pairs = items_in<std::pair<Key, Value>>(in);
    for_each_item(
        pairs.size(), counter, [&](std::size_t at) -> Key&& { return std::move(pairs[at].first); },
        [&](entry& found, std::size_t at) { use(found, pairs[at].second, at); });
  }

  /// After a change of the state, which was due at `before`. In `on_due`, the key is not due any more.
  void reschedule(entry& changed, due_time before) {
    const due_time due = self().due_of(changed.state);
    if (due == before) return;
    if (before) schedule_.erase({*before, &changed});
    if (due) schedule_.emplace(*due, &changed);
  }
  void erase(entry& gone, due_time before) {
    if (before) schedule_.erase({*before, &gone});
    table_.erase(gone);
  }
  /// For `on_due`: a key that is never due again has nothing left.
  void reschedule_or_erase(entry& changed) {
    self().due_of(changed.state) ? reschedule(changed, std::nullopt) : table_.erase(changed);
  }

  key_table<Key, State> table_;
  event_time watermark_ = earliest;

private:
  static constexpr std::size_t most_at_once = 1024;

  /// Numbers and texts that are due together go in order, so that the output does not depend on their arrival.
  struct sooner {
    bool operator()(const std::pair<event_time, entry*>& a, const std::pair<event_time, entry*>& b) const {
      if (a.first != b.first) return a.first < b.first;
      if constexpr (keys::shape_v<Key> == keys::shape::number || keys::shape_v<Key> == keys::shape::text)
        return a.second->key < b.second->key;
      else
        return a.second->place < b.second->place;
    }
  };

  Derived& self() noexcept { return static_cast<Derived&>(*this); }

  /// The user's own `==` or `std::hash` could otherwise split a key's items into several groups.
  void check_key(const entry& added) const {
    if (!keys::same(added.key, added.key))
      throw error{errc::invalid_argument,
                  "a key is not equal to itself (is there a NaN in it? a std::tuple allows one)"};
    if (keys::replica_for(keys::hash(added.key), which_.count) != static_cast<std::size_t>(which_.index))
      throw error{errc::invalid_argument,
                  "an item's key hashes otherwise here than at its sender: the key and its std::hash must follow "
                  "from the item's value alone, and from no address"};
  }

  const replica which_;
  std::set<std::pair<event_time, entry*>, sooner> schedule_;
};

}  // namespace comm::detail
