// Pipelines: a typed plan of named stages, of which every rank runs its part. See docs/pipelines.md.
//
// Streams and plans are values that never change, so any thread may use them. A stage's function is copied for each
// replica, and is called by one thread at a time. An exception in it fails the pipeline.
// A function's member `flush` is called after its last item; one that could not be called does not compile.
// A call that takes `self` belongs in that actor's own handlers.
#pragma once

#include <comm/actors.hpp>
#include <comm/detail/stage_bodies.hpp>

namespace comm {

template <class T>
class channel;

namespace detail {
struct plan_access;
}

/// Starts a plan. `next()` gives a `std::optional` item, and nothing at the end. It may block. If it still does when
/// the pipeline has ended, its thread is left behind, so it must own whatever it uses.
template <class F>
auto source(std::string name, F next, stage_options options = {});

/// Stages that end in sinks.
class plan {
public:
  using on_end = std::function<void(const pipeline_report&)>;

  /// Both as one pipeline, with the options of both. The stages that they have in common run once. Throws
  /// `comm::error` if they are given different ranks or names.
  friend plan operator+(plan a, const plan& b);
  /// The same stages, with these options in place of any before.
  [[nodiscard]] plan with(pipeline_options options) const;

  /// Starts this rank's part beside `self`, and later calls `ended` in `self`. The pipeline fails if `self` ends
  /// before that, and so does the rank's exit status if items are lost. Every rank of the plan must call it. Throws
  /// `comm::error` if the plan makes no sense, or this rank is not among its ranks.
  void start(caf::event_based_actor* self, const team& members, on_end ended) const;

private:
  friend struct detail::plan_access;
  template <class>
  friend class stream;

  explicit plan(detail::stage_spec sink);

  std::vector<detail::stream_end> sinks_;
  pipeline_options options_;
};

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
      return stateless<Out, detail::emitting_step<Out>>(std::move(name), std::move(function), std::move(options));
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
    if constexpr (fits)
      detail::set_body<detail::stateless_body<T, void, F, detail::choice_step>>(next, std::move(test));
    stream chosen = after(std::move(next));
    return {chosen, stream{{{chosen.ends_[0].stage, 1}}}};
  }

  /// Feeds the next stage by key: items with equal `key_of(item)` go to one replica, in order. A key is a value: text
  /// and other views count by their content.
  template <class KeyOf>
  stream by_key(KeyOf key_of) const {
    constexpr bool fits = std::is_invocable_v<const KeyOf&, const T&>;
    static_assert(fits, "comm pipeline: this key function cannot take the items of the stage before it");
    static_assert(
        !fits || detail::gives_key<KeyOf, T>,
        "comm pipeline: a key is a number, a text, a pair, tuple, optional, variant, array or vector of keys, "
        "or a type with == and a std::hash that has no pointer or view in it");
    stream routed = *this;
    if constexpr (detail::gives_key<KeyOf, T>) {
      const detail::key_hasher hash = [key_of](detail::batch& items, std::size_t place) {
        return detail::keys::hash(std::invoke(key_of, std::as_const(detail::items_in<T>(items)[place])));
      };
      for (auto& each : routed.ends_) each.key_hash = detail::both_keys(std::move(each.key_hash), hash);
    }
    return routed;
  }

  /// A stage with a `State` for each key. It calls `handler(item, comm::key_state<Key, State>&, comm::emitter<Out>&)`.
  /// The members `tick` and `flush`, if the handler has them, get the last two arguments for each key: every
  /// `options.tick`, and at the end of the stream. `Key` owns its value: for any text it is `std::string`.
  template <class State, class Out, class KeyOf, class F>
  stream<Out> keyed(std::string name, KeyOf key_of, F handler, stage_options options = {}) const {
    auto next = by_key(key_of).next_stage(std::move(name), detail::stage_kind::keyed, std::move(options));
    if constexpr (detail::gives_key<KeyOf, T>) {
      using body = detail::keyed_body<T, State, Out, F, KeyOf>;
      constexpr bool fits = detail::accepts<detail::function_of<F>, T, typename body::entry&, emitter<Out>&>;
      static_assert(fits,
                    "comm pipeline: this keyed stage's handler must take an item of the stage before it, "
                    "a comm::key_state<Key, State>& and a comm::emitter<Out>&; the Key for any text is std::string");
      if (body::has_tick != (next.options.tick > duration{}))
        throw error{errc::invalid_argument, "stage \"" + next.name + "\" needs both a member tick and the option tick"};
      if constexpr (fits) detail::set_body<body>(next, std::move(handler), key_of);
    }
    return stream<Out>::after(std::move(next));
  }

  /// `function(item)` may block, and returns nothing, a `comm::flow` or a `comm::status`. Its member `flush()`, if it
  /// has one, is called after the last item or its own `flow::stop`, and not after a failure. The other sinks go on
  /// after a `flow::stop`.
  template <class F>
  [[nodiscard]] plan sink(std::string name, F function, stage_options options = {}) const {
    return plan{sink_stage(std::move(name), std::move(function), std::move(options))};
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
  template <class F>
  friend auto source(std::string name, F next, stage_options options);

  explicit stream(std::vector<detail::stream_end> ends) : ends_{std::move(ends)} {}

  static stream after(detail::stage_spec stage) {
    stage.gives = detail::item_type_of<T>();
    return stream{{{std::make_shared<const detail::stage_spec>(std::move(stage))}}};
  }

  [[nodiscard]] detail::stage_spec next_stage(std::string name, detail::stage_kind kind, stage_options options) const {
    const auto type = detail::item_type_of<T>();
    return {std::move(name), kind, std::move(options), type, type, ends_};
  }

  template <class Out, class Step, class F>
  stream<Out> stateless(std::string name, F function, stage_options options) const {
    auto next = next_stage(std::move(name), detail::stage_kind::stateless, std::move(options));
    detail::set_body<detail::stateless_body<T, Out, F, Step>>(next, std::move(function));
    return stream<Out>::after(std::move(next));
  }

  template <class F>
  [[nodiscard]] detail::stage_spec sink_stage(std::string name, F function, stage_options options) const {
    constexpr bool fits = detail::accepts<detail::function_of<F>, T>;
    static_assert(fits, "comm pipeline: this sink's function cannot take the items of the stage before it");
    auto last = next_stage(std::move(name), detail::stage_kind::sink, std::move(options));
    if constexpr (fits) detail::set_body<detail::sink_body<T, F>>(last, std::move(function));
    return last;
  }

  std::vector<detail::stream_end> ends_;
};

template <class F>
auto source(std::string name, F next, stage_options options) {
  using result = std::invoke_result_t<detail::function_of<F>&>;
  static_assert(detail::codec::is_a<result, std::optional>, "comm pipeline: a source must return a std::optional");
  using out = typename result::value_type;
  return stream<out>::after({.name = std::move(name),
                             .kind = detail::stage_kind::source,
                             .options = std::move(options),
                             .make_body = detail::body_maker<detail::source_body<out, F>>(std::move(next))});
}

namespace detail {

/// Gives `program` a root that runs its part of `stages`, and calls `failed` with its rank if they fail.
rank_program with_plan(rank_program program, plan stages, std::function<void(int, const status&)> failed);
int run_plan(const run_options& options, rank_program program, const plan& stages);
void read_channel(caf::event_based_actor* self, const team& members, stage_spec sink,
                  std::function<void(status)> ended);
std::shared_ptr<feed> write_channel(caf::event_based_actor* self, const team& members, const std::string& name,
                                    item_type type, std::function<void()> on_room, std::function<void(status)> ended);
bool push_item(feed* into, const std::function<void(batch&)>& deposit);
void close_feed(feed* into);

}  // namespace detail

/// An actor's end of a channel, for that actor's handlers. A copy is the same end.
template <class T>
class channel_writer {
public:
  /// No end: every call on it throws.
  channel_writer() = default;

  /// False means that the credit is used up: the item is taken, and more may be sent when `on_room` is called. Once
  /// the stream has failed or been stopped, it drops the item and gives false. Throws `comm::error` after `close`.
  bool send(T item) const {
    return detail::push_item(feed_.get(),
                             [&](detail::batch& out) { detail::items_in<T>(out).push_back(std::move(item)); });
  }
  /// The end of the stream follows the last item.
  void close() const { detail::close_feed(feed_.get()); }

private:
  friend class channel<T>;

  explicit channel_writer(std::shared_ptr<detail::feed> into) : feed_{std::move(into)} {}

  std::shared_ptr<detail::feed> feed_;
};

/// Joins one writer to one reader anywhere in the job, by name. Each is a plan or an actor, and waits for the other.
template <class T>
class channel {
public:
  explicit channel(std::string name) : name_{std::move(name)} {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// The start of a plan. The stage has the channel's name.
  stream<T> source(stage_options options = {}) const {
    return stream<T>::after({name_, detail::stage_kind::channel_in, std::move(options), detail::item_type_of<T>()});
  }

  /// Calls `on_item` in `self`, as a sink would be called, and then `ended`. Credit returns when `on_item` has.
  template <class F>
  void read(caf::event_based_actor* self, const team& members, F on_item, std::function<void(status)> ended) const {
    detail::read_channel(self, members, source().sink_stage("reader of " + name_, std::move(on_item), {}),
                         std::move(ended));
  }

  /// Calls `on_room` in `self` once at the start, and again after each `send` that gave false. Calls `ended` when the
  /// reader has taken all, has stopped early (`errc::cancelled`) or has failed. `self` must live until then.
  channel_writer<T> write(caf::event_based_actor* self, const team& members,
                          std::function<void(const channel_writer<T>&)> on_room,
                          std::function<void(status)> ended) const {
    const auto end = std::make_shared<std::weak_ptr<detail::feed>>();
    auto into = detail::write_channel(
        self, members, name_, detail::item_type_of<T>(),
        [end, on_room = std::move(on_room)] {
          if (auto living = end->lock()) on_room(channel_writer<T>{std::move(living)});
        },
        std::move(ended));
    *end = into;
    return channel_writer<T>{std::move(into)};
  }

private:
  std::string name_;
};

/// Runs this process as a rank that does its part of `stages`. Gives the exit code for `main`: 0, or 1 after a line
/// on standard error that names the stage and the cause.
template <class... Blocks>
int run(const run_options& options, plan stages) {
  detail::prepare_to_run();
  return detail::run_plan(options, {register_types<Blocks...>, types<Blocks...>(), {}}, stages);
}

template <class... Blocks>
int run(int /*argc*/, char** /*argv*/, plan stages) {
  return run<Blocks...>(run_options{}, std::move(stages));
}

}  // namespace comm
