// Users' stage functions, behind the interface that the engine of pipelines calls.
#pragma once

#include <atomic>
#include <caf/expected.hpp>
#include <unordered_map>

#include <comm/detail/batch.hpp>
#include <comm/detail/stage_keys.hpp>
#include <comm/detail/stage_members.hpp>

namespace comm::detail {

/// A batch for each stream that leaves the stage.
using outputs = std::span<const batch_ptr>;

/// Lets the loop follow a replica's thread through a batch, and cut the batch short.
class step_counter {
public:
  /// On the replica's thread, before each item. False if the item is not wanted any more.
  bool step() noexcept {
    if (interrupted_.load(std::memory_order_relaxed)) return false;
    steps_.store(steps() + 1, std::memory_order_relaxed);
    return true;
  }
  [[nodiscard]] std::uint64_t steps() const noexcept { return steps_.load(std::memory_order_relaxed); }
  void interrupt() noexcept { interrupted_.store(true, std::memory_order_relaxed); }

private:
  std::atomic<std::uint64_t> steps_{0};
  std::atomic<bool> interrupted_{false};
};

/// One replica's function and state. Any call may throw.
class stage_body {
public:
  stage_body() = default;
  stage_body(const stage_body&) = delete;
  stage_body& operator=(const stage_body&) = delete;
  virtual ~stage_body() = default;

  /// A source: waits for an item and keeps it for `deposit`. False at the end.
  virtual bool fetch() { return false; }
  virtual void deposit(batch& /*out*/) {}

  virtual flow process(batch& /*in*/, outputs /*out*/, step_counter& /*counter*/) { return flow::go_on; }
  virtual void tick(outputs /*out*/) {}
  virtual void flush(outputs /*out*/) {}
};

class executor;
class feed;
struct stage_spec;

enum class stage_kind { source, stateless, split, keyed, sink, channel_in, channel_out, relay };

using key_hasher = std::function<std::size_t(batch&, std::size_t)>;

/// For items that two key functions apply to, either of which may be empty. It throws for an item whose keys differ.
key_hasher both_keys(key_hasher first, key_hasher second);

struct stream_end {
  std::shared_ptr<const stage_spec> stage;
  std::size_t port = 0;
  /// Set if these items go to the next stage by key.
  key_hasher key_hash{};
};

/// A stage of a plan, which holds those before it.
struct stage_spec {
  std::string name;
  stage_kind kind = stage_kind::relay;
  stage_options options{};
  item_type takes{};
  item_type gives{};
  std::vector<stream_end> inputs{};
  /// Its function holds something back until the end of the stream.
  bool has_flush = false;
  /// Empty for a stage that passes its items on as they are.
  std::function<std::unique_ptr<stage_body>(const replica&)> make_body{};
  /// For a user's actor at the end of a channel: where its callbacks run, and what it writes to.
  std::shared_ptr<executor> host{};
  std::shared_ptr<feed> pushed{};
};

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
auto body_maker(Given... given) {
  return [=](const replica& which) -> std::unique_ptr<stage_body> { return std::make_unique<Body>(which, given...); };
}

template <class Body, class... Given>
void set_body(stage_spec& stage, Given... given) {
  stage.has_flush = Body::has_flush;
  stage.make_body = body_maker<Body>(std::move(given)...);
}

template <class Function, class Item, class... Rest>
concept accepts = std::is_invocable_v<Function&, Item&&, Rest...> || std::is_invocable_v<Function&, Item&, Rest...>;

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
  body_with(const replica& which, const Given& given) : function_(instantiate(given, which)) {}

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
    for (In& item : items_in<In>(in)) {
      if (!counter.step()) break;
      Step{}(this->function_, item, out);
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

/// With one output it is a filter.
struct choice_step {
  template <class Item>
  void operator()(auto& function, Item& item, outputs out) const {
    const std::size_t port = std::invoke(function, std::as_const(item)) ? 0 : 1;
    if (port < out.size()) items_in<Item>(*out[port]).push_back(std::move(item));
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

template <class KeyOf, class Item>
using key_traits = keys::owned_of<std::invoke_result_t<const KeyOf&, const Item&>>;

template <class KeyOf, class Item>
concept gives_key = std::is_invocable_v<const KeyOf&, const Item&> && key_traits<KeyOf, Item>::fits;

template <class In, class State, class Out, class Given, class KeyOf>
class keyed_body final : public body_with<Given> {
  using typename body_with<Given>::object;
  using key_type = typename key_traits<KeyOf, In>::type;

public:
  using entry = key_state<key_type, State>;
  static constexpr bool has_tick = can_tick<object, entry, emitter<Out>>;
  static constexpr bool has_own_flush = can_flush<object, entry, emitter<Out>>;
  static constexpr bool has_flush = has_own_flush || has_tick;
  static_assert(has_tick || !names_tick<object>(),
                "comm pipeline: tick must be public and take (comm::key_state<Key, State>&, comm::emitter<Out>&)");
  static_assert(has_own_flush || !names_flush<object>(),
                "comm pipeline: flush must be public and take (comm::key_state<Key, State>&, comm::emitter<Out>&)");

  keyed_body(const replica& which, const Given& given, const KeyOf& key_of)
      : body_with<Given>{which, given}, which_{which}, key_of_{key_of} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    emitter<Out> emit{items_in<Out>(*out[0])};
    for (In& item : items_in<In>(in)) {
      if (!counter.step()) break;
      const auto [at, is_new] = states_.try_emplace(key_for(item));
      if (is_new) check_key(at->first);
      entry current{at->first, at->second};
      call_checked([&] { return pass(this->function_, item, current, emit); });
      if (current.erased) states_.erase(at);
    }
    return flow::go_on;
  }
  void tick([[maybe_unused]] outputs out) override {
    if constexpr (has_tick)
      visit(out, [this](entry& each, emitter<Out>& emit) { return this->members().tick(each, emit); });
  }
  /// Without a flush, a last tick hands on what has come since the one before.
  void flush(outputs out) override {
    if constexpr (has_own_flush)
      visit(out, [this](entry& each, emitter<Out>& emit) { return this->members().flush(each, emit); });
    else
      tick(out);
  }

private:
  decltype(auto) key_for(const In& item) const {
    if constexpr (key_traits<KeyOf, In>::is_exact)
      return std::invoke(key_of_, item);
    else
      return keys::own(std::invoke(key_of_, item));
  }

  /// The user's own `==` or `std::hash` could otherwise split a key's items into several groups.
  void check_key(const key_type& key) const {
    if (!keys::same(key, key))
      throw error{errc::invalid_argument,
                  "a key is not equal to itself (is there a NaN in it? a std::tuple allows one)"};
    if (which_.count > 1 && keys::replica_for(keys::hash(key), which_.count) != static_cast<std::size_t>(which_.index))
      throw error{errc::invalid_argument,
                  "an item's key hashes otherwise here than at its sender: the key and its std::hash must follow "
                  "from the item's value alone, and from no address"};
  }

  void visit(outputs out, auto visitor) {
    emitter<Out> emit{items_in<Out>(*out[0])};
    for (auto at = states_.begin(); at != states_.end();) {
      entry current{at->first, at->second};
      call_checked([&] { return visitor(current, emit); });
      at = current.erased ? states_.erase(at) : std::next(at);
    }
  }

  const replica which_;
  const KeyOf key_of_;
  std::unordered_map<key_type, State, keys::hasher, keys::equality> states_;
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
