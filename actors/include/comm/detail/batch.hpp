// Items of one type, as the engine of pipelines sees them.
#pragma once

#include <limits>
#include <memory>
#include <typeinfo>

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
  [[nodiscard]] virtual batch_ptr copy() const = 0;
  virtual void save(encoder& out) const = 0;
  virtual void load(decoder& in) = 0;
};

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
    const auto from = std::make_move_iterator(static_cast<batch_of&>(other).items.begin() + std::ptrdiff_t(first));
    items.insert(items.end(), from, from + std::ptrdiff_t(count));
  }

  [[nodiscard]] batch_ptr copy() const override {
    auto twin = std::make_shared<batch_of>();
    twin->items = items;
    return twin;
  }

  void save(encoder& out) const override { out.save(items); }
  void load(decoder& in) override { in.load(items); }

  item_list<T> items;

private:
  std::size_t weigh(const T& item) {
    if constexpr (codec::number_array<T>)
      return sizeof item + item.size() * sizeof item[0];
    else
      return scale_.weigh(item);
  }

  scale scale_;
};

template <class T>
item_list<T>& items_in(batch& erased) noexcept {
  return static_cast<batch_of<T>&>(erased).items;
}

struct item_type {
  const std::type_info* id = nullptr;
  batch_ptr (*make_batch)() = nullptr;
  layout_source layout = nullptr;
};

template <class T>
item_type item_type_of() {
  if constexpr (codec::check_item<T>)
    return {&typeid(T), []() -> batch_ptr { return std::make_shared<batch_of<T>>(); }, layout_of<T>};
  else
    return {};
}

}  // namespace comm::detail
