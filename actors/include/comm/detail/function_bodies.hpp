// Sources, sinks and the stages without keys: users' functions, behind the interface that the engine calls.
#pragma once

#include <caf/expected.hpp>

#include <comm/detail/stage_body.hpp>
#include <comm/detail/stage_members.hpp>

namespace comm::detail {

template <class Function>
Function instantiate(const Function& given, const replica& /*which*/) {
  static_assert(std::is_copy_constructible_v<Function>,
                "comm pipeline: each replica copies its stage's function; make this one with a comm::factory");
  return given;
}

template <class Make>
auto instantiate(const factory<Make>& given, const replica& which) {
  Make make = given.make;
  if constexpr (std::is_invocable_v<Make&, const replica&>)
    return make(which);
  else
    return make();
}

/// The function that a stage calls, whether it was given or comes from a factory.
template <class Given>
using function_of = decltype(instantiate(std::declval<const Given&>(), replica{}));

template <class Body, class... Given>
void set_body(stage_spec& stage, Given... given) {
  stage.has_flush = Body::has_flush;
  stage.make_body = body_maker<Body>(std::move(given)...);
}

template <class Function, class Item, class... Rest>
concept accepts = std::is_invocable_v<Function&, Item&&, Rest...> || std::is_invocable_v<Function&, Item&, Rest...>;

/// A call cannot change the function, so it does not matter which copy gets an item, or how often.
template <class Given, class Item, class... Rest>
concept is_pure =
    accepts<const object_of<function_of<Given>>, Item, Rest...> && !can_flush<object_of<function_of<Given>>> &&
    !names_flush<object_of<function_of<Given>>>();

/// Notes what follows from a function's purity.
inline void set_purity(stage_spec& stage, bool is_pure) {
  if (is_pure && stage.kind != stage_kind::keyed) stage.place = affinity::stateless;
  if (!is_pure && !stage.options.may_repeat)
    stage.obstacle =
        "has a function that is not const, or has a flush, and a checkpoint cannot capture what that keeps: move its "
        "state to a keyed stage, or set may_repeat";
}

template <class Function, class Item, class... Rest>
auto pass(Function& function, Item& item, Rest&... others) {
  if constexpr (std::is_invocable_v<Function&, Item&&, Rest&...>)
    return std::invoke(function, std::move(item), others...);
  else
    return std::invoke(function, item, others...);
}

template <class Function, class Item>
using result_of = decltype(pass(std::declval<Function&>(), std::declval<Item&>()));

template <class T>
T value_or_throw(T result) {
  return result;
}
template <class T>
T value_or_throw(caf::expected<T> result) {
  if (!result) to_status(result.error()).check();
  return std::move(*result);
}

template <class Given>
class body_with : public stage_body {
public:
  body_with(const body_setup& setup, const Given& given) : function_(instantiate(given, setup.which)) {}

protected:
  using object = object_of<function_of<Given>>;

  object& members() noexcept { return function_; }

  function_of<Given> function_;
};

/// For the stages without keys.
template <class Given>
class tickless_body : public body_with<Given> {
public:
  using body_with<Given>::body_with;
  static_assert(!names_tick<typename body_with<Given>::object>(),
                "comm pipeline: this function's member tick would never be called, as only a keyed stage has ticks");
};

template <class Out, class Given>
class source_body final : public tickless_body<Given> {
  using typename body_with<Given>::object;

public:
  using tickless_body<Given>::tickless_body;
  static_assert(can_flush<object> || !names_flush<object>(),
                "comm pipeline: a source's flush must be public and take no arguments");

  bool fetch() override { return (next_ = this->function_()).has_value(); }
  void deposit(batch& out) override { items_in<Out>(out).push_back(std::move(*next_)); }
  void flush(outputs /*out*/) override {
    if constexpr (can_flush<object>) call_checked([&] { return this->members().flush(); });
  }

private:
  std::optional<Out> next_;
};

/// Moves the items for which `test(item)` holds to the first output, and the others to the second if there is one. The
/// first run of those that pass, which often is all, stays in its memory.
template <class Item>
void sift(batch& in, outputs out, auto test) {
  auto& items = items_in<Item>(*out[0]);
  std::vector<event_time>& times = out[0]->times;
  items.swap(items_in<Item>(in));
  times.swap(in.times);
  const std::size_t count = items.size();
  std::size_t kept = 0;
  while (kept < count && test(std::as_const(items[kept]))) ++kept;
  for (std::size_t at = kept, first_other = kept; at < count; ++at) {
    if (at != first_other && test(std::as_const(items[at]))) {
      if constexpr (std::is_move_assignable_v<Item>) {
        items[kept] = std::move(items[at]);
      } else {
        std::destroy_at(&items[kept]);
        std::construct_at(&items[kept], std::move(items[at]));
      }
      if (!times.empty()) times[kept] = times[at];
      ++kept;
    } else if (out.size() > 1) {
      items_in<Item>(*out[1]).push_back(std::move(items[at]));
      if (out[1]->is_timed) out[1]->times.push_back(times[at]);
    }
  }
  while (items.size() > kept) items.pop_back();
  times.resize(out[0]->is_timed ? std::min(kept, times.size()) : 0);
}

/// The `Step` of a filter or a split.
struct choice_step {};

/// `Step{}(function, item, outputs)` handles one item. `Out` is void for a split, whose flush cannot emit.
template <class In, class Out, class Given, class Step>
class stateless_body final : public tickless_body<Given> {
  using typename body_with<Given>::object;

  static constexpr bool flush_emits = [] {
    if constexpr (std::is_void_v<Out>)
      return false;
    else
      return can_flush<object, emitter<Out>>;
  }();

public:
  using tickless_body<Given>::tickless_body;
  static constexpr bool has_flush = flush_emits || can_flush<object>;
  static_assert(has_flush || !names_flush<object>(),
                "comm pipeline: this function's flush must be public, and take no arguments or, except in a split, a "
                "comm::emitter<Out>& of the stage's results");

  flow process(batch& in, outputs out, step_counter& counter) override {
    if constexpr (std::is_same_v<Step, choice_step>) {
      sift<In>(in, out, [&](const In& item) { return !counter.step() || std::invoke(this->function_, item); });
    } else {
      const event_time* time = in.times.data();
      const bool is_timed = out[0]->is_timed;
      for (In& item : items_in<In>(in)) {
        if (!counter.step()) break;
        Step{}(this->function_, item, out);
        if (is_timed) out[0]->times.resize(items_in<Out>(*out[0]).size(), *time++);
      }
    }
    return flow::go_on;
  }
  void flush([[maybe_unused]] outputs out) override {
    if constexpr (flush_emits) {
      emitter<Out> emit{items_in<Out>(*out[0])};
      call_checked([&] { return this->members().flush(emit); });
    } else if constexpr (has_flush) {
      call_checked([&] { return this->members().flush(); });
    }
  }
};

template <class Out>
struct map_step {
  void operator()(auto& function, auto& item, outputs out) const {
    items_in<Out>(*out[0]).push_back(value_or_throw(pass(function, item)));
  }
};

template <class Out>
struct emitting_step {
  void operator()(auto& function, auto& item, outputs out) const {
    emitter<Out> emit{items_in<Out>(*out[0])};
    call_checked([&] { return pass(function, item, emit); });
  }
};

/// Any other range may only show elements that belong to someone else.
template <class Range>
concept owns_elements =
    !std::ranges::view<Range> && (codec::fixed_range<Range> || requires { typename Range::allocator_type; });

template <class Out>
struct range_step {
  void operator()(auto& function, auto& item, outputs out) const {
    auto results = pass(function, item);
    for (auto&& each : results) {
      if constexpr (owns_elements<decltype(results)>)
        items_in<Out>(*out[0]).push_back(std::move(each));
      else
        items_in<Out>(*out[0]).push_back(std::forward<decltype(each)>(each));
    }
  }
};

template <class T>
concept sink_answer = std::is_void_v<T> || std::is_same_v<T, flow> || std::is_same_v<T, status>;

template <class In, class Given>
class sink_body final : public tickless_body<Given> {
  using typename body_with<Given>::object;

public:
  using tickless_body<Given>::tickless_body;
  static constexpr bool has_flush = can_flush<object>;
  static_assert(has_flush || !names_flush<object>(),
                "comm pipeline: a sink's flush must be public and take no arguments");

  flow process(batch& in, outputs /*out*/, step_counter& counter) override {
    for (In& item : items_in<In>(in)) {
      if (!counter.step()) break;
      if (heed([&] { return pass(this->function_, item); }) == flow::stop) return flow::stop;
    }
    return flow::go_on;
  }
  void flush(outputs /*out*/) override {
    if constexpr (has_flush) heed([&] { return this->members().flush(); });
  }

private:
  static flow heed(auto call) {
    static_assert(sink_answer<decltype(call())>, "comm pipeline: a sink returns nothing, comm::flow or comm::status");
    if constexpr (std::is_same_v<decltype(call()), flow>)
      return call();
    else if constexpr (std::is_same_v<decltype(call()), status>)
      call().check();
    else
      call();
    return flow::go_on;
  }
};

}  // namespace comm::detail
