// Puts together the descriptions of the stages that libcomm brings.
#pragma once

#include <comm/detail/keyed_body.hpp>
#include <comm/detail/window_bodies.hpp>

namespace comm::detail {

/// True, or else false and a compile error.
template <class KeyOf, class Item>
constexpr bool check_key() {
  constexpr bool fits = std::is_invocable_v<const KeyOf&, const Item&>;
  static_assert(fits, "comm pipeline: this key function cannot take the items of the stage before it");
  static_assert(!fits || gives_key<KeyOf, Item>,
                "comm pipeline: a key is a number, a text, a pair, tuple, optional, variant, array or vector of keys, "
                "or a type with == and a std::hash that has no pointer or view in it");
  return gives_key<KeyOf, Item>;
}

template <class Item, class ValueOf>
using reduced_value = std::remove_cvref_t<result_of<const ValueOf, Item>>;

template <class Item, class ValueOf, class Combine>
constexpr bool check_reduction() {
  constexpr bool has_value = accepts<const ValueOf, Item>;
  static_assert(has_value,
                "comm pipeline: the value function must be const, and take the items of the stage before it");
  if constexpr (has_value) {
    using value = reduced_value<Item, ValueOf>;
    constexpr bool fits = std::is_invocable_r_v<value, const Combine&, value&&, value&&>;
    static_assert(fits, "comm pipeline: the function that combines must be const, take two values and give one");
    return fits && codec::check_received<value>;
  }
  return false;
}

template <class Time>
concept time_like = codec::is_a<Time, std::chrono::time_point> || codec::is_a<Time, std::chrono::duration>;

template <class TimeOf, class Item>
concept gives_time = std::is_invocable_v<const TimeOf&, const Item&> &&
    time_like<std::remove_cvref_t<std::invoke_result_t<const TimeOf&, const Item&>>>;

template <class Item, class KeyOf>
key_hasher hasher_for(KeyOf key_of) {
  return [key_of](batch& items, std::size_t first, std::span<std::size_t> hashes) {
    const auto& list = items_in<Item>(items);
    keys::key_group group{[&](std::size_t at) -> decltype(auto) { return std::invoke(key_of, list[first + at]); }};
    for (std::size_t done = 0; done < hashes.size(); done += group.most)
      std::ranges::copy(group.load(done, hashes.size()), &hashes[done]);
  };
}

// These throw `comm::error` for a value that makes no sense.
void set_timing(stage_spec& stage, const time_options& time);
void set_shape(stage_spec& stage, sliding shape);
void set_shape(stage_spec& stage, session shape);
void set_shape(stage_spec& stage, each_count shape);
void set_shape(stage_spec& stage, within shape);
void set_output(stage_spec& sink, const std::string& path);
void set_plain_sink(stage_spec& sink, bool may_stop);

/// Puts a copy of `helper` behind each of `ends`, where it runs with that stage. Its name is the owner's and its
/// `role`.
std::vector<stream_end> on_senders(const std::vector<stream_end>& ends, const std::string& owner,
                                   const std::string& role, stage_spec helper);

template <class In, class Out>
std::vector<stream_end> on_senders(const std::vector<stream_end>& ends, const std::string& owner,
                                   const std::string& role, auto make_body, duration tick = {}) {
  return on_senders(ends, owner, role,
                    {.options = {.tick = tick},
                     .takes = item_type_of<In>(),
                     .gives = item_type_of<Out>(),
                     .make_body = std::move(make_body)});
}

/// Feeds `stage` with the pairs from `senders`, by their first parts.
template <class Key, class Value, class Body>
void take_pairs(stage_spec& stage, std::vector<stream_end> senders, auto... given) {
  using pair = std::pair<Key, Value>;
  static_cast<void>(codec::check_received<pair>);
  stage.takes = item_type_of<pair>();
  stage.inputs = std::move(senders);
  for (stream_end& each : stage.inputs) each.route.key_hash = hasher_for<pair>(&pair::first);
  stage.place = affinity::spread;
  stage.has_flush = true;
  stage.make_body = body_maker<Body>(given...);
  set_state<std::pair<Key, typename Body::kept>>(stage);
}

/// The shape of a `reduce`.
struct at_the_end {};

template <class In, class KeyOf, class ValueOf, class Combine>
struct reduction_maker {
  using key = keys::key_type<KeyOf, In>;
  using value = reduced_value<In, ValueOf>;
  using pair = std::pair<key, value>;
  template <class Shape>
  using result = std::conditional_t<std::is_same_v<Shape, at_the_end> || std::is_same_v<Shape, each_count>, pair,
                                    windowed<key, value>>;

  void make(at_the_end /*shape*/) const {
    take_pairs<key, value, reduce_body<key, value, Combine>>(stage, combined({}), combine, std::size_t{0});
  }
  void make(each_count shape) const {
    set_shape(stage, shape);
    take_pairs<key, value, reduce_body<key, value, Combine>>(stage, paired(), combine, shape.items);
  }
  void make(sliding shape) const {
    set_shape(stage, shape);
    take_pairs<key, value, sliding_body<key, value, Combine>>(stage, combined(pane_of(shape)), combine, shape);
  }
  void make(session shape) const {
    set_shape(stage, shape);
    take_pairs<key, value, session_body<key, value, Combine>>(stage, paired(), combine, shape);
  }

  [[nodiscard]] std::vector<stream_end> combined(duration pane) const {
    using body = combiner_body<In, key, value, KeyOf, ValueOf, Combine>;
    return on_senders<In, pair>(ends, stage.name, "combiner", body_maker<body>(key_of, value_of, combine, pane),
                                stage.options.tick);
  }
  [[nodiscard]] std::vector<stream_end> paired() const {
    using body = pairing_body<In, key, value, KeyOf, ValueOf>;
    return on_senders<In, pair>(ends, stage.name, "keys", body_maker<body>(key_of, value_of));
  }

  stage_spec& stage;
  const std::vector<stream_end>& ends;
  const KeyOf& key_of;
  const ValueOf& value_of;
  const Combine& combine;
};

template <std::size_t Side, class Key, class Either, class KeyOf>
std::vector<stream_end> join_side(const std::string& name, const std::vector<stream_end>& ends, const KeyOf& key_of) {
  using item = std::variant_alternative_t<Side, Either>;
  const auto tag = [](item&& given) { return Either{std::in_place_index<Side>, std::move(given)}; };
  using body = pairing_body<item, Key, Either, KeyOf, decltype(tag)>;
  return on_senders<item, std::pair<Key, Either>>(ends, name, Side == 0 ? "left" : "right",
                                                  body_maker<body>(key_of, tag));
}

template <class Left, class Right, class Out, class Shape, class LeftKeyOf, class RightKeyOf, class Join>
stage_spec join_stage(stage_spec stage, const std::vector<stream_end>& left, const std::vector<stream_end>& right,
                      Shape shape, const LeftKeyOf& left_key_of, const RightKeyOf& right_key_of, const Join& join) {
  using key = keys::key_type<LeftKeyOf, Left>;
  using either = std::variant<Left, Right>;
  constexpr bool keys_fit = std::is_same_v<key, keys::key_type<RightKeyOf, Right>>;
  static_assert(keys_fit, "comm pipeline: both streams of a join must have the same type of key");
  constexpr bool shape_fits = std::is_same_v<Shape, sliding> || std::is_same_v<Shape, within>;
  static_assert(shape_fits, "comm pipeline: a join takes comm::tumbling, comm::sliding or comm::within");
  if constexpr (keys_fit && shape_fits) {
    set_shape(stage, shape);
    std::vector<stream_end> senders = join_side<0, key, either>(stage.name, left, left_key_of);
    for (stream_end& each : join_side<1, key, either>(stage.name, right, right_key_of)) senders.push_back(each);
    take_pairs<key, either, join_body<key, Left, Right, Out, Shape, Join>>(stage, std::move(senders), join, shape);
  }
  return stage;
}

}  // namespace comm::detail
