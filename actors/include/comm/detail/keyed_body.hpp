// The stage that calls a user's handler with a state for each key.
#pragma once

#include <comm/detail/function_bodies.hpp>
#include <comm/detail/key_table.hpp>

namespace comm::detail {

template <class KeyOf, class Item>
concept gives_key = std::is_invocable_v<const KeyOf&, const Item&> && keys::traits<KeyOf, Item>::fits;

template <class In, class State, class Out, class Given, class KeyOf>
struct keyed_types {
  using object = object_of<function_of<Given>>;
  using key_type = keys::key_type<KeyOf, In>;
  using view = key_state<key_type, State>;
  static constexpr bool has_timers = can_time<object, view, emitter<Out>>;
  using kept = std::conditional_t<has_timers, std::pair<State, std::set<event_time>>, State>;
};

template <class In, class State, class Out, class Given, class KeyOf,
          class Types = keyed_types<In, State, Out, Given, KeyOf>>
class keyed_body final
    : public keyed_base<keyed_body<In, State, Out, Given, KeyOf>, typename Types::key_type, typename Types::kept> {
  using base = keyed_base<keyed_body, typename Types::key_type, typename Types::kept>;
  using object = typename Types::object;
  using typename base::due_time;
  using typename base::entry;

public:
  using view = typename Types::view;
  using saved = std::pair<typename Types::key_type, typename Types::kept>;
  static constexpr bool has_timers = Types::has_timers;
  static constexpr bool has_tick = can_tick<object, view, emitter<Out>>;
  static constexpr bool has_own_flush = can_flush<object, view, emitter<Out>>;
  static constexpr bool has_flush = has_own_flush || has_tick || has_timers;
  static constexpr bool is_const = accepts<const object, In, view&, emitter<Out>&> &&
                                   has_tick == can_tick<const object, view, emitter<Out>> &&
                                   has_timers == can_time<const object, view, emitter<Out>> &&
                                   has_own_flush == can_flush<const object, view, emitter<Out>>;
  static_assert(has_tick || !names_tick<object>(),
                "comm pipeline: tick must be public and take (comm::key_state<Key, State>&, comm::emitter<Out>&)");
  static_assert(has_own_flush || !names_flush<object>(),
                "comm pipeline: flush must be public and take (comm::key_state<Key, State>&, comm::emitter<Out>&)");
  static_assert(has_timers || !names_on_timer<object>(),
                "comm pipeline: on_timer must be public and take (comm::key_state<Key, State>&, comm::emitter<Out>&)");

  keyed_body(const body_setup& setup, const Given& given, const KeyOf& key_of)
      : base{setup}, function_(instantiate(given, setup.which)), key_of_{key_of} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    auto& items = items_in<In>(in);
    const auto key_at = [&](std::size_t at) -> decltype(auto) { return keys::key_in(key_of_, items[at]); };
    this->for_each_item(items.size(), counter, key_at, [&](entry& found, std::size_t at) {
      call(found, due_of(found.state), in.times.empty() ? earliest : in.times[at], *out[0],
           [&](view& key, emitter<Out>& emit) { return pass(function_, items[at], key, emit); });
    });
    return flow::go_on;
  }
  void tick([[maybe_unused]] outputs out) override {
    if constexpr (has_tick) visit(out, [this](view& key, emitter<Out>& emit) { return members().tick(key, emit); });
  }
  /// The timers that are set fire. Those that they set beyond the last do not, or a periodic one would never end.
  bool wind_up([[maybe_unused]] outputs out) override {
    if constexpr (has_timers) {
      if (!last_timer_) {
        last_timer_ = earliest;
        this->table_.for_each([this](entry& each) {
          if (!each.state.second.empty()) last_timer_ = std::max(*last_timer_, *each.state.second.rbegin());
        });
      }
      return this->advance(due_for(*last_timer_), out);
    }
    return true;
  }
  /// Without a flush, a last tick hands on what has come since the one before.
  void flush(outputs out) override {
    if constexpr (has_own_flush)
      visit(out, [this](view& key, emitter<Out>& emit) { return members().flush(key, emit); });
    else
      tick(out);
  }

  static due_time due_of([[maybe_unused]] const typename Types::kept& kept) {
    if constexpr (has_timers)
      if (!kept.second.empty()) return due_for(*kept.second.begin());
    return std::nullopt;
  }
  void on_due([[maybe_unused]] entry& due, [[maybe_unused]] outputs out) {
    if constexpr (has_timers) {
      const event_time time = due.state.second.extract(due.state.second.begin()).value();
      call(due, std::nullopt, time, *out[0],
           [this](view& key, emitter<Out>& emit) { return members().on_timer(key, emit); });
    }
  }

private:
  static event_time due_for(event_time timer) { return std::clamp(timer, earliest, latest) + duration{1}; }

  object& members() noexcept { return function_; }

  void call(entry& of, due_time before, event_time time, batch& out, auto use) {
    emitter<Out> emit{items_in<Out>(out)};
    view key = [&] {
      if constexpr (has_timers)
        return view{of.key, of.state.first, false, time, &of.state.second};
      else
        return view{of.key, of.state};
    }();
    call_checked([&] { return use(key, emit); });
    out.stamp(std::clamp(time, earliest, latest));
    if (key.erased) return this->erase(of, before);
    if constexpr (has_timers) this->reschedule(of, before);
  }

  void visit(outputs out, auto use) {
    this->table_.for_each([&](entry& each) { call(each, due_of(each.state), this->watermark_, *out[0], use); });
  }

  function_of<Given> function_;
  const KeyOf key_of_;
  std::optional<event_time> last_timer_;
};

}  // namespace comm::detail
