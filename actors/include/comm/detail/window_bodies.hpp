// The keyed stages that work in event time. No item of theirs is before the watermark: `timed_body` sees to that.
#pragma once

#include <numeric>

#include <comm/detail/reduce_bodies.hpp>

namespace comm::detail {

/// Sliding windows are made of panes, the longest periods that none of them divides.
inline duration pane_of(sliding shape) noexcept {
  return duration{std::gcd(shape.size.count(), shape.slide.count())};
}

/// The start of the first window that holds `time`.
inline event_time first_window_of(event_time time, sliding shape) noexcept {
  return period_of(time - duration{shape.size}, shape.slide) + duration{shape.slide};
}

/// One key's panes. Those of the window that closed last are a queue of two stacks, so that a window takes a constant
/// number of combinations on average, however many panes it has.
template <class Value>
struct pane_queue {
  using pane = std::pair<event_time, Value>;

  /// The start of the next window to close.
  event_time next = event_time::max();
  /// The panes that no closed window has had.
  std::map<event_time, Value> open;
  /// The oldest is last, and each is combined with all newer ones here.
  std::vector<pane> older;
  std::vector<pane> newer;
  std::optional<Value> newer_sum;
};

template <class Inspector, class Value>
auto inspect(Inspector& f, pane_queue<Value>& x) {
  return comm::fields(f, x, x.next, x.open, x.older, x.newer, x.newer_sum);
}

template <class Key, class Value, class Combine>
class sliding_body final : public keyed_base<sliding_body<Key, Value, Combine>, Key, pane_queue<Value>> {
public:
  using kept = pane_queue<Value>;

  sliding_body(const body_setup& setup, const Combine& combine, sliding shape)
      : keyed_base<sliding_body, Key, kept>{setup}, combine_{combine}, shape_{shape}, pane_{pane_of(shape)} {}

  flow process(batch& in, outputs /*out*/, step_counter& counter) override {
    this->template for_each_pair<Value>(in, counter, [&](auto& found, Value& value, std::size_t at) {
      kept& panes = found.state;
      const auto before = due_of(panes);
      const auto [pane, is_new] = panes.open.try_emplace(period_of(in.times[at], pane_), std::move(value));
      // NOLINTNEXTLINE(bugprone-use-after-move): try_emplace has left it alone
      if (!is_new) combine_into(pane->second, std::move(value), combine_);
      panes.next = std::min(panes.next, first_window_of(in.times[at], shape_));
      this->reschedule(found, before);
    });
    return flow::go_on;
  }

  [[nodiscard]] std::optional<event_time> due_of(const kept& panes) const {
    if (panes.next == event_time::max()) return std::nullopt;
    return panes.next + duration{shape_.size};
  }

  void on_due(auto& due, outputs out) {
    kept& panes = due.state;
    const event_time start = panes.next;
    const event_time end = start + duration{shape_.size};
    std::optional<Value> sum;
    if (shape_.size == shape_.slide) {
      sum = std::move(panes.open.extract(panes.open.begin()).mapped());
    } else {
      take_in(panes, end);
      if (!panes.older.empty()) sum = panes.older.back().second;
      if (panes.newer_sum) combine_into(sum, *panes.newer_sum, combine_);
    }
    items_in<windowed<Key, Value>>(*out[0]).push_back({start, end, due.key, std::move(*sum)});
    out[0]->stamp(std::min(end - duration{1}, latest));

    panes.next += duration{shape_.slide};
    drop_before(panes, panes.next);
    if (panes.older.empty() && panes.newer.empty())
      panes.next = panes.open.empty() ? event_time::max() : first_window_of(panes.open.begin()->first, shape_);
    this->reschedule_or_erase(due);
  }

private:
  void take_in(kept& panes, event_time end) const {
    while (!panes.open.empty() && panes.open.begin()->first < end) {
      auto closed = panes.open.extract(panes.open.begin());
      combine_into(panes.newer_sum, closed.mapped(), combine_);
      panes.newer.emplace_back(closed.key(), std::move(closed.mapped()));
    }
  }

  void drop_before(kept& panes, event_time start) const {
    while (!panes.older.empty() && panes.older.back().first < start) panes.older.pop_back();
    if (!panes.older.empty() || panes.newer.empty() || panes.newer.front().first >= start) return;
    for (auto each = panes.newer.rbegin(); each != panes.newer.rend() && each->first >= start; ++each) {
      if (!panes.older.empty()) combine_into(each->second, panes.older.back().second, combine_);
      panes.older.push_back(std::move(*each));
    }
    panes.newer.clear();
    panes.newer_sum.reset();
  }

  const Combine combine_;
  const sliding shape_;
  const duration pane_;
};

/// By their starts, each with its end.
template <class Value>
using session_list = std::map<event_time, std::pair<event_time, Value>>;

template <class Key, class Value, class Combine>
class session_body final : public keyed_base<session_body<Key, Value, Combine>, Key, session_list<Value>> {
public:
  using kept = session_list<Value>;

  session_body(const body_setup& setup, const Combine& combine, session shape)
      : keyed_base<session_body, Key, kept>{setup}, combine_{combine}, gap_{shape.gap} {}

  flow process(batch& in, outputs /*out*/, step_counter& counter) override {
    this->template for_each_pair<Value>(in, counter, [&](auto& found, Value& value, std::size_t at) {
      const auto before = due_of(found.state);
      add(found.state, in.times[at], std::move(value));
      this->reschedule(found, before);
    });
    return flow::go_on;
  }

  static std::optional<event_time> due_of(const kept& sessions) {
    if (sessions.empty()) return std::nullopt;
    return sessions.begin()->second.first;
  }

  void on_due(auto& due, outputs out) {
    auto closed = due.state.extract(due.state.begin());
    const event_time end = closed.mapped().first;
    items_in<windowed<Key, Value>>(*out[0]).push_back({closed.key(), end, due.key, std::move(closed.mapped().second)});
    out[0]->stamp(std::min(end - duration{1}, latest));
    this->reschedule_or_erase(due);
  }

private:
  /// An item may lengthen the session before it, and close the gap to the one after.
  void add(kept& sessions, event_time time, Value value) const {
    const auto after = sessions.upper_bound(time);
    auto own = after == sessions.begin() ? sessions.end() : std::prev(after);
    if (own != sessions.end() && time < own->second.first) {
      own->second.first = std::max(own->second.first, time + gap_);
      combine_into(own->second.second, std::move(value), combine_);
    } else {
      own = sessions.try_emplace(after, time, time + gap_, std::move(value));
    }
    if (after == sessions.end() || after->first >= own->second.first) return;
    own->second.first = after->second.first;
    combine_into(own->second.second, std::move(after->second.second), combine_);
    sessions.erase(after);
  }

  const Combine combine_;
  const duration gap_;
};

/// The times of the other stream's items that an item is joined to, both included.
struct join_range {
  event_time first;
  event_time last;
};

inline join_range partners_of(event_time time, bool is_left, within shape) noexcept {
  return {time - duration{is_left ? shape.before : shape.after}, time + duration{is_left ? shape.after : shape.before}};
}

inline join_range partners_of(event_time time, bool /*is_left*/, sliding shape) noexcept {
  return {first_window_of(time, shape), period_of(time, shape.slide) + duration{shape.size} - duration{1}};
}

template <class Left, class Right>
using join_sides = std::pair<std::multimap<event_time, Left>, std::multimap<event_time, Right>>;

/// Joins each item, as it comes, to those of the other side that have come, and keeps it while partners can follow.
template <class Key, class Left, class Right, class Out, class Shape, class Join>
class join_body final : public keyed_base<join_body<Key, Left, Right, Out, Shape, Join>, Key, join_sides<Left, Right>> {
public:
  using kept = join_sides<Left, Right>;

  join_body(const body_setup& setup, const Join& join, Shape shape)
      : keyed_base<join_body, Key, kept>{setup}, join_{join}, shape_{shape} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    using either = std::variant<Left, Right>;
    this->template for_each_pair<either>(in, counter, [&](auto& found, either& item, std::size_t at) {
      const auto before = due_of(found.state);
      if (item.index() == 0)
        add<0>(found.state, in.times[at], std::get<0>(std::move(item)), *out[0]);
      else
        add<1>(found.state, in.times[at], std::get<1>(std::move(item)), *out[0]);
      this->reschedule(found, before);
    });
    return flow::go_on;
  }

  [[nodiscard]] std::optional<event_time> due_of(const kept& sides) const {
    if (sides.first.empty() && sides.second.empty()) return std::nullopt;
    return std::min(first_expiry<0>(sides), first_expiry<1>(sides));
  }

  void on_due(auto& due, outputs /*out*/) {
    kept& sides = due.state;
    while (!sides.first.empty() && first_expiry<0>(sides) <= this->watermark_) sides.first.erase(sides.first.begin());
    while (!sides.second.empty() && first_expiry<1>(sides) <= this->watermark_)
      sides.second.erase(sides.second.begin());
    this->reschedule_or_erase(due);
  }

private:
  template <std::size_t Side>
  [[nodiscard]] event_time first_expiry(const kept& sides) const {
    const auto& own = std::get<Side>(sides);
    return own.empty() ? event_time::max() : partners_of(own.begin()->first, Side == 0, shape_).last + duration{1};
  }

  template <std::size_t Side>
  void add(kept& sides, event_time time, auto item, batch& out) const {
    const auto& others = std::get<1 - Side>(sides);
    const join_range range = partners_of(time, Side == 0, shape_);
    for (auto other = others.lower_bound(range.first); other != others.end() && other->first <= range.last; ++other) {
      if constexpr (Side == 0)
        items_in<Out>(out).push_back(std::invoke(join_, std::as_const(item), other->second));
      else
        items_in<Out>(out).push_back(std::invoke(join_, other->second, std::as_const(item)));
      out.stamp(std::max(time, other->first));
    }
    auto& own = std::get<Side>(sides);
    own.emplace_hint(own.end(), time, std::move(item));
  }

  const Join join_;
  const Shape shape_;
};

}  // namespace comm::detail
