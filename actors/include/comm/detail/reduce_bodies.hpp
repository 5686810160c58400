// Reducing by key. A combiner on each sender turns items into pairs of a key and a value, and the keyed stage after it
// combines those.
#pragma once

#include <comm/detail/function_bodies.hpp>
#include <comm/detail/key_table.hpp>

namespace comm::detail {

template <class Value, class Combine>
[[gnu::always_inline]] inline void combine_into(Value& sum, std::type_identity_t<Value> next, const Combine& combine) {
  sum = std::invoke(combine, std::move(sum), std::move(next));
}

template <class Value, class Combine>
[[gnu::always_inline]] inline void combine_into(std::optional<Value>& sum, std::type_identity_t<Value> next,
                                                const Combine& combine) {
  if (sum)
    sum = std::invoke(combine, std::move(*sum), std::move(next));
  else
    sum.emplace(std::move(next));
}

/// The start of the period of that length, counted from 1970, in which `time` lies.
inline event_time period_of(event_time time, duration length) noexcept {
  const duration part = time.time_since_epoch() % length;
  return time - (part < duration{} ? part + length : part);
}

/// Takes keys and values from the items, and combines nothing.
template <class In, class Key, class Value, class KeyOf, class ValueOf>
class pairing_body final : public stage_body {
public:
  pairing_body(const body_setup& /*setup*/, const KeyOf& key_of, const ValueOf& value_of)
      : key_of_{key_of}, value_of_{value_of} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    for (In& item : items_in<In>(in)) {
      Key key = keys::key_in(key_of_, item);
      items_in<std::pair<Key, Value>>(*out[0]).emplace_back(std::move(key), pass(value_of_, item));
    }
    counter.add(in.size());
    if (out[0]->is_timed) out[0]->times.swap(in.times);
    return flow::go_on;
  }

private:
  const KeyOf key_of_;
  const ValueOf value_of_;
};

/// Combines the values of each key, and with a `pane`, of each period of that length. It keeps nothing beyond a
/// barrier, a tick or its pane's end.
template <class In, class Key, class Value, class KeyOf, class ValueOf, class Combine>
class combiner_body final : public stage_body {
public:
  combiner_body(const body_setup& /*setup*/, const KeyOf& key_of, const ValueOf& value_of, const Combine& combine,
                duration pane)
      : key_of_{key_of}, value_of_{value_of}, combine_{combine}, pane_{pane} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    auto& items = items_in<In>(in);
    const duration pane = pane_;
    const event_time* time = in.times.data();
    // Around the end of a pane, items of it and of the next are mixed. Choosing between the two takes no branch.
    event_time older = earliest - 2 * pane;
    for (auto&& item : items) {
      event_time start{};
      if (pane != duration{}) {
        if (*time < older || *time - pane >= older + pane) [[unlikely]]
          older = *time < older ? period_of(*time, pane) : period_of(*time, pane) - pane;
        start = older + pane * static_cast<int>(*time++ >= older + pane);
      }
      combine_into(sum_for(start, keys::key_in(key_of_, item)), pass(value_of_, item), combine_);
    }
    counter.add(items.size());
    if (sums_.size() >= most_kept) hand_on(out);
    return flow::go_on;
  }
  bool advance(event_time watermark, outputs out) override {
    if (first_end_ <= watermark) hand_on(out);
    return true;
  }
  void tick(outputs out) override { hand_on(out); }
  void on_barrier(outputs out) override { hand_on(out); }
  void flush(outputs out) override { hand_on(out); }

private:
  static constexpr std::size_t most_kept = std::size_t{1} << 16;

  using label = std::pair<event_time, Key>;

  template <class Same>
  std::optional<Value>& sum_for(event_time start, Same&& key) {
    const auto matches = [&](const label& other) { return other.first == start && keys::same<Key>(key, other.second); };
    const std::size_t hash = keys::hash(key) + static_cast<std::size_t>(start.time_since_epoch().count());
    const auto make_label = [&] {
      if (pane_ != duration{}) first_end_ = std::min(first_end_, start + pane_);
      return label{start, std::forward<Same>(key)};
    };
    return sums_.find_or_add(hash, matches, make_label).first->state;
  }

  void hand_on(outputs out) {
    sums_.for_each([&](auto& each) {
      items_in<std::pair<Key, Value>>(*out[0]).emplace_back(each.key.second, std::move(*each.state));
      if (pane_ != duration{}) out[0]->stamp(std::min(each.key.first + pane_ - duration{1}, latest));
    });
    sums_.clear();
    first_end_ = event_time::max();
  }

  const KeyOf key_of_;
  const ValueOf value_of_;
  const Combine combine_;
  const duration pane_;
  key_table<label, std::optional<Value>> sums_;
  event_time first_end_ = event_time::max();
};

/// Gives a key's value at each tick and at the end; with a `count`, also whenever so many pairs have come for it.
template <class Key, class Value, class Combine>
class reduce_body final
    : public keyed_base<reduce_body<Key, Value, Combine>, Key, std::pair<std::uint64_t, std::optional<Value>>> {
public:
  using kept = std::pair<std::uint64_t, std::optional<Value>>;

  reduce_body(const body_setup& setup, const Combine& combine, std::size_t count)
      : keyed_base<reduce_body, Key, kept>{setup}, combine_{combine}, count_{count} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    this->template for_each_pair<Value>(in, counter, [&](auto& found, Value& value, std::size_t at) {
      combine_into(found.state.second, std::move(value), combine_);
      if (count_ == 0 || ++found.state.first != count_) return;
      hand_on(found, out);
      if (out[0]->is_timed) out[0]->stamp(in.times[at]);
    });
    return flow::go_on;
  }
  void tick(outputs out) override {
    this->table_.for_each([&](auto& each) { hand_on(each, out); });
  }
  void flush(outputs out) override { tick(out); }

  static std::optional<event_time> due_of(const kept& /*state*/) { return std::nullopt; }
  void on_due(auto& /*entry*/, outputs /*out*/) {}

private:
  void hand_on(auto& whole, outputs out) {
    items_in<std::pair<Key, Value>>(*out[0]).emplace_back(whole.key, std::move(*whole.state.second));
    this->table_.erase(whole);
  }

  const Combine combine_;
  const std::size_t count_;
};

}  // namespace comm::detail
