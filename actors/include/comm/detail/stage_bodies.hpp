// Users' stage functions, behind the interface that the engine of pipelines calls.
#pragma once

#include <caf/expected.hpp>
#include <unordered_map>

#include <comm/detail/batch.hpp>

namespace comm::detail {

/// A batch for each stream that leaves the stage.
using outputs = std::span<const batch_ptr>;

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

  virtual flow process(batch& /*in*/, outputs /*out*/) { return flow::go_on; }
  virtual void tick(outputs /*out*/) {}
  virtual void flush(outputs /*out*/) {}
};

class executor;
class feed;
struct stage_spec;

enum class stage_kind { source, stateless, split, keyed, sink, channel_in, channel_out, relay };

struct stream_end {
  std::shared_ptr<const stage_spec> stage;
  std::size_t port = 0;
};

using key_hasher = std::function<std::size_t(batch&, std::size_t)>;

/// A stage of a plan, which holds those before it.
struct stage_spec {
  std::string name;
  stage_kind kind = stage_kind::relay;
  stage_options options{};
  item_type takes{};
  item_type gives{};
  std::vector<stream_end> inputs{};
  key_hasher key_hash{};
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
  function_of<Given> function_;
};

template <class Out, class Given>
class source_body final : public body_with<Given> {
public:
  using body_with<Given>::body_with;

  bool fetch() override { return (next_ = this->function_()).has_value(); }
  void deposit(batch& out) override { items_in<Out>(out).push_back(std::move(*next_)); }

private:
  std::optional<Out> next_;
};

/// `Step{}(function, item, outputs)` handles one item.
template <class In, class Given, class Step>
class stateless_body final : public body_with<Given> {
public:
  using body_with<Given>::body_with;

  flow process(batch& in, outputs out) override {
    for (In& item : items_in<In>(in)) Step{}(this->function_, item, out);
    return flow::go_on;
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
    pass(function, item, emit);
  }
};

template <class Out>
struct range_step {
  void operator()(auto& function, auto& item, outputs out) const {
    for (auto&& each : pass(function, item)) items_in<Out>(*out[0]).push_back(std::move(each));
  }
};

template <class KeyOf, class Item>
using key_type_of = std::decay_t<std::invoke_result_t<const KeyOf&, const Item&>>;

template <class In, class State, class Out, class Given, class KeyOf>
class keyed_body final : public body_with<Given> {
public:
  using entry = key_state<key_type_of<KeyOf, In>, State>;
  static constexpr bool has_tick = requires(function_of<Given> & f, entry& e, emitter<Out>& out) { f.tick(e, out); };
  static constexpr bool has_flush = requires(function_of<Given> & f, entry& e, emitter<Out>& out) { f.flush(e, out); };
  static_assert(
      has_tick || !requires { &function_of<Given>::tick; },
      "comm pipeline: tick must take (comm::key_state<Key, State>&, comm::emitter<Out>&)");
  static_assert(
      has_flush || !requires { &function_of<Given>::flush; },
      "comm pipeline: flush must take (comm::key_state<Key, State>&, comm::emitter<Out>&)");

  keyed_body(const replica& which, const Given& given, const KeyOf& key_of)
      : body_with<Given>{which, given}, key_of_{key_of} {}

  flow process(batch& in, outputs out) override {
    emitter<Out> emit{items_in<Out>(*out[0])};
    for (In& item : items_in<In>(in)) {
      const auto at = states_.try_emplace(std::invoke(key_of_, std::as_const(item))).first;
      entry current{at->first, at->second};
      pass(this->function_, item, current, emit);
      if (current.erased) states_.erase(at);
    }
    return flow::go_on;
  }
  void tick([[maybe_unused]] outputs out) override {
    if constexpr (has_tick) visit(out, [this](entry& each, emitter<Out>& emit) { this->function_.tick(each, emit); });
  }
  void flush([[maybe_unused]] outputs out) override {
    if constexpr (has_flush) visit(out, [this](entry& each, emitter<Out>& emit) { this->function_.flush(each, emit); });
  }

private:
  void visit(outputs out, auto visitor) {
    emitter<Out> emit{items_in<Out>(*out[0])};
    for (auto at = states_.begin(); at != states_.end();) {
      entry current{at->first, at->second};
      visitor(current, emit);
      at = current.erased ? states_.erase(at) : std::next(at);
    }
  }

  const KeyOf key_of_;
  std::unordered_map<key_type_of<KeyOf, In>, State> states_;
};

template <class T>
concept sink_answer = std::is_void_v<T> || std::is_same_v<T, flow> || std::is_same_v<T, status>;

template <class In, class Given>
class sink_body final : public body_with<Given> {
public:
  using body_with<Given>::body_with;

  flow process(batch& in, outputs /*out*/) override {
    for (In& item : items_in<In>(in))
      if (heed([&] { return pass(this->function_, item); }) == flow::stop) return flow::stop;
    return flow::go_on;
  }
  void flush(outputs /*out*/) override {
    if constexpr (requires { this->function_.flush(); }) heed([&] { return this->function_.flush(); });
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
