// Items of one type, as the engine of pipelines sees them.
#pragma once

#include <limits>
#include <memory>
#include <typeinfo>
#include <utility>

#include <comm/detail/stage_keys.hpp>
#include <comm/detail/type_table.hpp>
#include <comm/stage.hpp>

namespace comm::detail {

struct extent {
  std::size_t items = 0;
  std::size_t bytes = 0;
};

inline constexpr extent unlimited{std::numeric_limits<std::size_t>::max(), std::numeric_limits<std::size_t>::max()};

/// Finds how much memory a value holds, by an encoding that leaves its arrays where they are.
class scale final : codec_context {
public:
  template <class T>
  std::size_t weigh(const T& value) {
    try {
      trial_.save(value);
    } catch (const error&) {
      // What cannot be encoded without a worker is not counted.
    }
    return sizeof value + take_reading();
  }

private:
  actor_name name_of(const caf::weak_actor_ptr& handle) override;
  caf::strong_actor_ptr handle_of(actor_name name) override;
  type_table& types() override;
  std::size_t take_reading();

  encoder trial_{*this, 64};
};

class batch;
using batch_ptr = std::shared_ptr<batch>;

/// Bounds of event time that leave room for a window on either side.
inline constexpr event_time earliest{std::chrono::nanoseconds{-(std::int64_t{1} << 62)}};
inline constexpr event_time latest{std::chrono::nanoseconds{std::int64_t{1} << 62}};

/// One thread at a time may use it.
class batch {
public:
  batch() = default;
  batch(const batch&) = delete;
  batch& operator=(const batch&) = delete;
  virtual ~batch() = default;

  [[nodiscard]] virtual std::size_t size() const noexcept = 0;
  /// The items from `first` on, up to the one that reaches `limit`.
  virtual extent measure(std::size_t first, extent limit) = 0;
  /// Moves items of `other`, which has the same type, to the end.
  virtual void take(batch& other, std::size_t first, std::size_t count) = 0;
  /// Moves each item to the share that `choices` has for it. Those that get none may be null.
  virtual void deal(std::span<const std::size_t> choices, std::span<const batch_ptr> shares) = 0;
  /// Keeps the memory.
  virtual void clear() noexcept = 0;
  virtual void reserve(std::size_t count) = 0;
  /// The plan's layout sees to it that these three are not called for a type that lacks the ability.
  [[nodiscard]] virtual batch_ptr copy() const = 0;
  virtual void save(encoder& out) const = 0;
  virtual void load(decoder& in) = 0;

  /// Gives the items that have no time yet this one, if times are wanted.
  void stamp(event_time time) {
    if (is_timed) times.resize(size(), time);
  }

  /// One for each item, or none.
  std::vector<event_time> times;
  /// Set on a stage's output if a later stage uses event time.
  bool is_timed = false;
};

/// Whether the codec can save and load a `T`.
template <class T>
concept storable = std::is_default_constructible_v<T> && !codec::only_local<T> &&
                   std::is_same_v<decltype(codec::find_flaw<T>()), codec::flawless>;

template <class T>
concept travels = storable<T> && std::is_copy_constructible_v<T>;

/// A container or a struct may claim to be copyable although its parts are not, so only sure cases count.
template <class T>
concept surely_copyable = travels<T> || std::is_nothrow_copy_constructible_v<T>;

template <class T>
class batch_of final : public batch {
public:
  [[nodiscard]] std::size_t size() const noexcept override { return items.size(); }

  extent measure(std::size_t first, extent limit) override {
    const std::size_t most = std::min(items.size() - first, limit.items);
    if constexpr (std::is_trivially_copyable_v<T>) {
      const std::size_t count = std::min(most, (limit.bytes - 1) / sizeof(T) + 1);
      return {count, count * sizeof(T)};
    } else {
      extent found;
      for (; found.items < most && found.bytes < limit.bytes; ++found.items)
        found.bytes += weigh(items[first + found.items]);
      return found;
    }
  }

  void take(batch& other, std::size_t first, std::size_t count) override {
    auto& from = static_cast<batch_of&>(other).items;
    if (items.empty() && count == from.size()) {
      items.swap(from);
      return times.swap(other.times);
    }
    if (items.empty()) reserve(count);
    for (std::size_t at = first; at < first + count; ++at) items.push_back(std::move(from[at]));
    if (other.times.empty()) return;
    const auto taken = std::span{other.times}.subspan(first, count);
    times.insert(times.end(), taken.begin(), taken.end());
  }

  void deal(std::span<const std::size_t> choices, std::span<const batch_ptr> shares) override {
    for (const batch_ptr& each : shares)
      if (each) each->reserve(size() / shares.size() * 9 / 8);
    for (std::size_t at = 0; at < choices.size(); ++at)
      static_cast<batch_of&>(*shares[choices[at]]).items.push_back(std::move(items[at]));
    for (std::size_t at = 0; at < times.size(); ++at) shares[choices[at]]->times.push_back(times[at]);
  }

  void clear() noexcept override {
    items.clear();
    times.clear();
  }
  void reserve([[maybe_unused]] std::size_t count) override {
    if constexpr (!std::is_same_v<T, bool>) items.reserve(count);
  }

  [[nodiscard]] batch_ptr copy() const override {
    auto twin = std::make_shared<batch_of>();
    if constexpr (surely_copyable<T>) twin->items = item_list<T>(items);
    twin->times = times;
    return twin;
  }

  void save([[maybe_unused]] encoder& out) const override {
    if constexpr (travels<T>) out.save(std::tie(items, times));
  }
  void load([[maybe_unused]] decoder& in) override {
    if constexpr (codec::number_array<T>) {
      // In place, as moving a short string takes as long as loading it.
      const auto count = in.in.get<std::uint64_t>();
      if (count > in.in.rest().size() / sizeof(std::uint32_t)) codec::damaged("has more elements than bytes");
      items.resize(count);
      for (T& each : items) in.load(each);
    } else if constexpr (travels<T>) {
      in.load(items);
    }
    in.load(times);
    if (!times.empty() && times.size() != size()) codec::damaged("has not one time for each item");
    for (const event_time each : times)
      if (each < earliest || each > latest) codec::damaged("has a time that is out of range");
  }

  item_list<T> items;

private:
  std::size_t weigh(const T& item) {
    if constexpr (codec::number_array<T>)
      return sizeof item + item.size() * sizeof item[0];
    else if constexpr (travels<T>)
      return scale_.weigh(item);
    else
      return opaque_weight;
  }

  /// What an item that cannot be looked into is taken to hold.
  static constexpr std::size_t opaque_weight = std::max<std::size_t>(sizeof(T), 1024);

  scale scale_;
};

template <class T>
item_list<T>& items_in(batch& erased) noexcept {
  return static_cast<batch_of<T>&>(erased).items;
}

struct item_type {
  const std::type_info* id = nullptr;
  batch_ptr (*make_batch)() = nullptr;
  /// Null if the items cannot travel between ranks.
  layout_source layout = nullptr;
  bool is_copyable = false;
};

template <class T>
item_type item_type_of() {
  // What a pointer or a view refers to would be gone by the time the next stage looks at it.
  if constexpr (keys::borrows<T>) {
    static_assert(!codec::check_member<T>, "comm pipeline: an item must own what it is made of");
    return {};
  } else {
    item_type type{&typeid(T), []() -> batch_ptr { return std::make_shared<batch_of<T>>(); }, nullptr,
                   surely_copyable<T>};
    if constexpr (travels<T>) type.layout = layout_of<T>;
    return type;
  }
}

}  // namespace comm::detail
