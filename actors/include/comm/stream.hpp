// The stages that continue a stream. <comm/pipeline.hpp> includes it; see docs/pipelines.md and docs/streams.md.
#pragma once

#include <comm/detail/keyed_body.hpp>
#include <comm/detail/sink_bodies.hpp>
#include <comm/detail/stage_makers.hpp>
#include <comm/detail/timed_body.hpp>
#include <comm/plan.hpp>

namespace comm {

template <class T>
class channel;
template <class T>
class stream;
template <class T>
class timed_stream;

namespace detail {

struct stream_access {
  template <class T>
  static comm::stream<T> after(stage_spec stage) {
    stage.gives = item_type_of<T>();
    return comm::stream<T>{{{std::make_shared<const stage_spec>(std::move(stage))}}};
  }
};

}  // namespace detail

/// The items that leave a stage. A stream that is continued more than once branches: each branch gets every item.
template <class T>
class [[nodiscard]] stream {
public:
  /// `function(item)` gives one result, or a `caf::expected` of one.
  template <class F>
  auto map(std::string name, F function, stage_options options = {}) const {
    constexpr bool fits = detail::accepts<detail::function_of<F>, T>;
    static_assert(fits, "comm pipeline: this map's function cannot take the items of the stage before it");
    if constexpr (fits) {
      using result = detail::result_of<detail::function_of<F>, T>;
      static_assert(!std::is_void_v<result>, "comm pipeline: a map's function must return a result");
      using out = decltype(detail::value_or_throw(std::declval<result>()));
      return stateless<out, detail::map_step<out>>(std::move(name), std::move(function), std::move(options));
    } else {
      return *this;
    }
  }

  /// Keeps the items for which `test(item)` holds.
  template <class F>
  stream filter(std::string name, F test, stage_options options = {}) const {
    constexpr bool fits = std::is_invocable_r_v<bool, detail::function_of<F>&, const T&>;
    static_assert(fits, "comm pipeline: this filter must take the items of the stage before it and return a bool");
    if constexpr (fits)
      return stateless<T, detail::choice_step>(std::move(name), std::move(test), std::move(options));
    else
      return *this;
  }

  /// `function(item)` gives a container of results, or a view of them, which are then copied; or, with `Out` named,
  /// `function(item, comm::emitter<Out>&)` emits them.
  template <class Out = void, class F>
  auto flat_map(std::string name, F function, stage_options options = {}) const {
    using callee = detail::function_of<F>;
    if constexpr (std::is_void_v<Out> && detail::accepts<callee, T>) {
      using out = std::ranges::range_value_t<detail::result_of<callee, T>>;
      return stateless<out, detail::range_step<out>>(std::move(name), std::move(function), std::move(options));
    } else if constexpr (!std::is_void_v<Out> && detail::accepts<callee, T, emitter<Out>&>) {
      return stateless<Out, detail::emitting_step<Out>, emitter<Out>&>(std::move(name), std::move(function),
                                                                       std::move(options));
    } else {
      static_assert(sizeof(F) == 0,
                    "comm pipeline: this flat_map's function cannot take the items of the stage before it; "
                    "one that takes a comm::emitter<Out> needs flat_map<Out>");
      return *this;
    }
  }

  /// The items for which `test(item)` holds, and the others. Both must lead to a sink.
  template <class F>
  std::pair<stream, stream> split(std::string name, F test, stage_options options = {}) const {
    constexpr bool fits = std::is_invocable_r_v<bool, detail::function_of<F>&, const T&>;
    static_assert(fits, "comm pipeline: this split must take the items of the stage before it and return a bool");
    auto next = next_stage(std::move(name), detail::stage_kind::split, std::move(options));
    if constexpr (fits) {
      detail::set_body<detail::stateless_body<T, void, F, detail::choice_step>>(next, std::move(test));
      detail::set_purity(next, detail::is_pure<F, const T>);
    }
    stream chosen = detail::stream_access::after<T>(std::move(next));
    return {chosen, stream{{{chosen.ends_[0].stage, 1}}}};
  }

  /// Feeds the next stage by key: items with equal `key_of(item)` go to one replica, in order. A key is a value: text
  /// and other views count by their content.
  template <class KeyOf>
  stream by_key(KeyOf key_of) const {
    stream routed = *this;
    if constexpr (detail::check_key<KeyOf, T>())
      for (auto& each : routed.ends_)
        each.route.key_hash = detail::both_keys(std::move(each.route.key_hash), detail::hasher_for<T>(key_of));
    return routed;
  }

  /// Gives every item to every replica of the next stage.
  stream broadcast() const {
    stream routed = *this;
    for (auto& each : routed.ends_) each.route.is_broadcast = true;
    return routed;
  }

  /// For live data: the stage before never waits for the next. Beyond so many items that wait at a sender, the oldest
  /// are dropped, and counted in the next stage's figures. Throws `comm::error` for 0.
  stream drop_oldest(std::size_t backlog) const {
    if (backlog == 0) throw error{errc::invalid_argument, "drop_oldest needs room for at least one item"};
    stream routed = *this;
    for (auto& each : routed.ends_) each.route.backlog = backlog;
    return routed;
  }

  /// A stage with a `State` for each key. It calls `handler(item, comm::key_state<Key, State>&, comm::emitter<Out>&)`.
  /// The members `tick`, `flush` and `on_timer`, if the handler has them, get the last two arguments: for each key
  /// every `options.tick` and at the end of the stream, and for a key whose timer is due. `Key` owns its value: for any
  /// text it is `std::string`.
  template <class State, class Out, class KeyOf, class F>
  stream<Out> keyed(std::string name, KeyOf key_of, F handler, stage_options options = {}) const {
    auto next = by_key(key_of).next_stage(std::move(name), detail::stage_kind::keyed, std::move(options));
    if constexpr (detail::gives_key<KeyOf, T>) {
      using body = detail::keyed_body<T, State, Out, F, KeyOf>;
      constexpr bool fits = detail::accepts<detail::function_of<F>, T, typename body::view&, emitter<Out>&>;
      static_assert(fits,
                    "comm pipeline: this keyed stage's handler must take an item of the stage before it, "
                    "a comm::key_state<Key, State>& and a comm::emitter<Out>&; the Key for any text is std::string");
      if (body::has_tick != (next.options.tick > duration{}))
        throw error{errc::invalid_argument, "stage \"" + next.name + "\" needs both a member tick and the option tick"};
      if constexpr (fits) detail::set_body<body>(next, std::move(handler), key_of);
      next.uses_time = body::has_timers;
      detail::set_purity(next, body::is_const);
      detail::set_state<typename body::saved>(next);
    }
    return detail::stream_access::after<Out>(std::move(next));
  }

  /// Gives a `std::pair` of each key and its value at the end of the stream, and with `options.tick` also that often,
  /// for the items since. The value is `value_of(item)`, or `combine(a, b)` of two values, which must be associative.
  /// Each sender combines what it has first, so the items themselves never travel.
  template <class KeyOf, class ValueOf, class Combine>
  auto reduce(std::string name, KeyOf key_of, ValueOf value_of, Combine combine, stage_options options = {}) const {
    return by_values(detail::at_the_end{}, std::move(name), key_of, value_of, combine, std::move(options));
  }

  /// Gives each item the event time `time_of(item)`: a time point, or a duration. What is made of an item keeps its
  /// time. Without `options.ranks` it runs with the stage before it.
  template <class TimeOf>
  timed_stream<T> timed(std::string name, TimeOf time_of, time_options time = {}, stage_options options = {}) const {
    auto next = next_stage(std::move(name), detail::stage_kind::timed, std::move(options));
    constexpr bool fits = detail::gives_time<TimeOf, T>;
    static_assert(fits,
                  "comm pipeline: this function must take the items of the stage before it, and give a "
                  "std::chrono::time_point or a duration");
    if constexpr (fits)
      next.make_body = detail::body_maker<detail::timed_body<T, TimeOf>>(std::move(time_of), duration{time.lateness});
    detail::set_timing(next, time);
    return timed_stream<T>{detail::stream_access::after<T>(std::move(next))};
  }

  /// As `reduce`, for each window of a `shape`: `comm::tumbling`, `sliding` or `session`, which give a `comm::windowed`
  /// once no more items can come for it, or `comm::each_count`, which gives a `std::pair`. Throws `comm::error` for a
  /// shape that makes no sense.
  template <class Shape, class KeyOf, class ValueOf, class Combine>
  auto window(std::string name, Shape shape, KeyOf key_of, ValueOf value_of, Combine combine,
              stage_options options = {}) const {
    return by_values(shape, std::move(name), key_of, value_of, combine, std::move(options));
  }

  /// Gives `function(item, other_item)` once for each pair with equal keys that shares a `comm::tumbling` or `sliding`
  /// window, or is `comm::within` an interval. The result has the later one's time.
  template <class Other, class Shape, class KeyOf, class OtherKeyOf, class F>
  auto join(std::string name, const stream<Other>& other, Shape shape, KeyOf key_of, OtherKeyOf other_key_of,
            F function, stage_options options = {}) const {
    constexpr bool fits = std::is_invocable_v<const F&, const T&, const Other&>;
    static_assert(fits, "comm pipeline: a join's function must be const, and take an item of each stream");
    if constexpr (fits && detail::check_key<KeyOf, T>() && detail::check_key<OtherKeyOf, Other>()) {
      using out = std::remove_cvref_t<std::invoke_result_t<const F&, const T&, const Other&>>;
      return detail::stream_access::after<out>(
          detail::join_stage<T, Other, out>({std::move(name), detail::stage_kind::keyed, std::move(options)}, ends_,
                                            other.ends_, shape, key_of, other_key_of, function));
    } else {
      return *this;
    }
  }

  /// `function(item)` may block, and returns nothing, a `comm::flow` or a `comm::status`. Its member `flush()`, if it
  /// has one, is called after the last item or its own `flow::stop`, and not after a failure. The other sinks go on
  /// after a `flow::stop`.
  template <class F>
  [[nodiscard]] plan sink(std::string name, F function, stage_options options = {}) const {
    return plan{sink_stage(std::move(name), std::move(function), std::move(options))};
  }

  /// Writes the text `format(item)` and a newline for each item. It replaces the file; "-" is standard output. With
  /// checkpoints, a line is written once its checkpoint is complete, and is in the file once whatever fails.
  template <class Format = std::identity>
  [[nodiscard]] plan write(std::string name, const std::string& path, Format format = {},
                           stage_options options = {}) const {
    auto last = next_stage(std::move(name), detail::stage_kind::sink, std::move(options));
    constexpr bool fits = std::is_invocable_r_v<std::string_view, const Format&, const T&>;
    static_assert(fits, "comm pipeline: write needs text, or a const function that makes text of an item");
    if constexpr (fits) last.make_body = detail::body_maker<detail::file_sink_body<T, Format>>(std::move(format), path);
    detail::set_output(last, path);
    return plan{std::move(last)};
  }

  /// The plan's value starts as `first`, and each item makes it `add(value, item)`. A function that takes the value by
  /// reference changes it instead. All items go to one rank, so `reduce` first where that helps.
  template <class Value, class Add>
  [[nodiscard]] plan_for<Value> fold(std::string name, Value first, Add add, stage_options options = {}) const {
    auto last = next_stage(std::move(name), detail::stage_kind::fold, std::move(options));
    if constexpr (detail::codec::check_received<Value>) {
      last.make_body = detail::body_maker<detail::fold_body<T, Value, Add>>(std::move(first), std::move(add));
      last.read_value = [](detail::decoder& in) {
        Value value{};
        in.load(value);
        return std::any{std::move(value)};
      };
      detail::set_state<Value>(last);
    }
    return plan_for<Value>{last.name, plan{last}};
  }

  /// The plan's value is all the items, in the order of their arrival.
  [[nodiscard]] plan_for<std::vector<T>> collect(std::string name, stage_options options = {}) const {
    const auto add = [](std::vector<T>& all, T item) { all.push_back(std::move(item)); };
    return fold(std::move(name), std::vector<T>{}, add, std::move(options));
  }

  /// The plan's value is the number of items. Each sender counts its own.
  [[nodiscard]] plan_for<std::uint64_t> count(std::string name, stage_options options = {}) const {
    const stream<std::uint64_t> counts{
        detail::on_senders<T, std::uint64_t>(ends_, name, "counter", detail::body_maker<detail::counting_body>())};
    return counts.fold(std::move(name), std::uint64_t{0}, std::plus<>{}, std::move(options));
  }

  /// Ends in a channel. The stage has the channel's name.
  [[nodiscard]] plan to(const channel<T>& way, stage_options options = {}) const {
    return plan{next_stage(way.name(), detail::stage_kind::channel_out, std::move(options))};
  }

  /// The items of both streams, as they come. If one goes by key, so must the other.
  template <class Other>
  stream merge(const stream<Other>& other) const {
    static_assert(std::is_same_v<T, Other>, "comm pipeline: merged streams must have the same type of item");
    stream both{ends_};
    both.ends_.insert(both.ends_.end(), other.ends_.begin(), other.ends_.end());
    return both;
  }

private:
  template <class>
  friend class stream;
  friend class channel<T>;
  friend class timed_stream<T>;
  friend struct detail::stream_access;

  explicit stream(std::vector<detail::stream_end> ends) : ends_{std::move(ends)} {}

  [[nodiscard]] detail::stage_spec next_stage(std::string name, detail::stage_kind kind, stage_options options) const {
    const auto type = detail::item_type_of<T>();
    return {std::move(name), kind, std::move(options), type, type, ends_};
  }

  template <class Out, class Step, class... Rest, class F>
  stream<Out> stateless(std::string name, F function, stage_options options) const {
    auto next = next_stage(std::move(name), detail::stage_kind::stateless, std::move(options));
    detail::set_body<detail::stateless_body<T, Out, F, Step>>(next, std::move(function));
    detail::set_purity(next, detail::is_pure<F, T, Rest...>);
    return detail::stream_access::after<Out>(std::move(next));
  }

  template <class Shape, class KeyOf, class ValueOf, class Combine>
  auto by_values(Shape shape, std::string name, KeyOf key_of, ValueOf value_of, Combine combine,
                 stage_options options) const {
    if constexpr (detail::check_key<KeyOf, T>() && detail::check_reduction<T, ValueOf, Combine>()) {
      using maker = detail::reduction_maker<T, KeyOf, ValueOf, Combine>;
      detail::stage_spec next{std::move(name), detail::stage_kind::keyed, std::move(options)};
      maker{next, ends_, key_of, value_of, combine}.make(shape);
      return detail::stream_access::after<typename maker::template result<Shape>>(std::move(next));
    } else {
      return *this;
    }
  }

  template <class F>
  [[nodiscard]] detail::stage_spec sink_stage(std::string name, F function, stage_options options) const {
    constexpr bool fits = detail::accepts<detail::function_of<F>, T>;
    static_assert(fits, "comm pipeline: this sink's function cannot take the items of the stage before it");
    auto last = next_stage(std::move(name), detail::stage_kind::sink, std::move(options));
    if constexpr (fits) {
      detail::set_body<detail::sink_body<T, F>>(last, std::move(function));
      detail::set_plain_sink(last, std::is_same_v<detail::result_of<detail::function_of<F>, T>, flow>);
    }
    return last;
  }

  std::vector<detail::stream_end> ends_;
};

/// The items that are in time. The pipeline fails at a late one, unless `late()` leads to a sink.
template <class T>
class [[nodiscard]] timed_stream : public stream<T> {
public:
  /// These have no event time.
  stream<T> late() const { return stream<T>{{{this->ends_[0].stage, 1}}}; }

private:
  friend class stream<T>;

  explicit timed_stream(stream<T> in_time) : stream<T>{std::move(in_time)} {}
};

}  // namespace comm
