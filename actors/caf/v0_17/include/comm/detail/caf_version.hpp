// What lets one source compile on CAF 0.17 and on CAF 1: this is the side for 0.17.
#pragma once

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <caf/stateful_actor.hpp>

#include <comm/detail/direct_handler.hpp>
#include <comm/detail/fragile.hpp>
#include <comm/detail/std_inspect.hpp>
#include <comm/messages.hpp>
#include <comm/messenger.hpp>

/// CAF 0.17 tells types apart by their `typeid`.
#define COMM_DETAIL_TYPE_ID(number, type)

namespace comm {
namespace detail::compat {

template <class T>
concept has_inspect =
    caf::detail::is_inspectable<caf::serializer, T>::value || caf::detail::is_inspectable<caf::deserializer, T>::value;

template <class T>
consteval bool describes_itself() {
  return has_inspect<T> || caf::detail::has_serialize<T>::value;
}

template <class T>
consteval bool is_known_to_caf() {
  return describes_itself<T>() || caf::meta::is_annotation<T>::value;
}

/// What CAF makes of a value in a message: a string of a literal, for example.
template <class T>
using mailed_type = typename caf::unbox_message_element<typename caf::detail::strip_and_convert<T>::type>::type;

/// Calls `use` with the values, unless one of them has failed to compile.
template <class Result, class F, class... Values>
Result with_checked(std::tuple<Values...>& values, F use) {
  if constexpr ((codec::check_mailed<mailed_type<Values>> && ...))
    return std::apply(use, values);
  else
    std::abort();
}

}  // namespace detail::compat

/// The body of an `inspect`: `template <class F> auto inspect(F& f, point& x) { return comm::fields(f, x, x.a, x.b); }`
template <class Inspector, class T, class... Fields>
typename Inspector::result_type fields(Inspector& f, T& /*object*/, Fields&... members) {
  using result = typename Inspector::result_type;
  // Those that print take anything, and give no error.
  if constexpr (!std::is_same_v<result, caf::error>)
    return f(members...);
  else if constexpr ((detail::codec::check_member<Fields> && ...))
    return f(members...);
  else
    return result{};
}

namespace detail {
template <class Signature>
struct handles_type;
template <class Result, class... Inputs>
struct handles_type<Result(Inputs...)> {
  using type = typename caf::replies_to<Inputs...>::template with<Result>;
};
}  // namespace detail

/// One line of a typed actor's interface: `caf::typed_actor<comm::handles<int(add_atom, int, int)>>`.
template <class Signature>
using handles = typename detail::handles_type<Signature>::type;

/// The state of a stateful actor.
template <class Self>
auto& state_of(Self* self) {
  return self->state;
}

/// Has `self` call `handler(caf::error&)` for errors that answer no request.
template <class Self, class Handler>
void on_error(Self* self, Handler handler) {
  self->set_error_handler(std::move(handler));
}
/// Has `self` call `handler(caf::exit_msg&)` in place of ending.
template <class Self, class Handler>
void on_exit_message(Self* self, Handler handler) {
  self->set_exit_handler(std::move(handler));
}

namespace detail::compat {

using context = caf::execution_unit;
using caf::detail::type_list;

/// CAF's own conversion knows neither hours nor fractions.
inline caf::duration caf_duration(any_duration time) {
  return caf::duration{bounded(time)};
}
inline caf::duration caf_duration(caf::duration time) {
  return time;
}

/// Can only be sent: CAF 0.17 delays neither requests nor delegations.
template <caf::message_priority Priority, class Self, class... Values>
class [[nodiscard]] delayed_mail {
public:
  delayed_mail(Self& self, std::tuple<Values...> values, duration delay)
      : self_{self}, values_{std::move(values)}, delay_{delay} {}

  template <class Handle>
  void send(const Handle& to) && {
    with_checked<void>(values_,
                       [&](auto&... each) { self_.template delayed_send<Priority>(to, delay_, std::move(each)...); });
  }

private:
  Self& self_;
  std::tuple<Values...> values_;
  duration delay_;
};

template <caf::message_priority Priority, class Self, class... Values>
class [[nodiscard]] outgoing_mail {
public:
  outgoing_mail(Self& self, std::tuple<Values...> values) : self_{self}, values_{std::move(values)} {}

  auto urgent() && { return outgoing_mail<caf::message_priority::high, Self, Values...>{self_, std::move(values_)}; }
  auto delay(any_duration time) && {
    return delayed_mail<Priority, Self, Values...>{self_, std::move(values_), bounded(time)};
  }

  template <class Handle>
  [[gnu::always_inline]] void send(const Handle& to) && {
    if constexpr (Priority == caf::message_priority::normal && packable_message<mailed_type<Values>...> &&
                  std::derived_from<Self, caf::scheduled_actor> && !std::is_same_v<Handle, caf::group>) {
      if (join_run(caf::actor_cast<caf::actor_control_block*>(to), std::index_sequence_for<Values...>{})) return;
      send_unpacked(self_, to, values_);
    } else {
      send_by_caf(self_, to, values_);
    }
  }
  template <class Handle, class Timeout>
  auto request(const Handle& to, Timeout timeout) && {
    // CAF's overload for a std::chrono timeout drops the priority.
    using result = decltype(self_.template request<Priority>(to, caf::duration{}, std::declval<Values>()...));
    return with_checked<result>(values_, [&](auto&&... each) {
      return self_.template request<Priority>(to, caf_duration(timeout), std::move(each)...);
    });
  }
  template <class Handle>
  auto delegate(const Handle& to) && {
    using result = decltype(self_.template delegate<Priority>(to, std::declval<Values>()...));
    return with_checked<result>(
        values_, [&](auto&&... each) { return self_.template delegate<Priority>(to, std::move(each)...); });
  }

private:
  template <std::size_t... Places>
  [[gnu::always_inline]] bool join_run(caf::actor_control_block* to, std::index_sequence<Places...> /*places*/) {
    return send_packed<mailed_type<Values>...>(self_, to, std::get<Places>(values_)...);
  }
  /// Out of line, and with a copy, so that a loop of sends keeps its values in registers.
  template <class Handle>
  [[gnu::noinline]] static void send_unpacked(Self& self, const Handle& to, std::tuple<Values...> values) {
    send_by_caf(self, to, values);
  }
  template <class Handle>
  static void send_by_caf(Self& self, const Handle& to, std::tuple<Values...>& values) {
    with_checked<void>(values, [&](auto&&... each) { self.template send<Priority>(to, std::move(each)...); });
  }

  Self& self_;
  std::tuple<Values...> values_;
};

template <class... Blocks>
void announce_types() {}

template <class Block, caf::type_id_t... Ids>
void register_block(caf::actor_system_config& config, std::integer_sequence<caf::type_id_t, Ids...> /*ids*/) {
  if constexpr ((codec::check_received<typename caf::type_by_id<Block::begin + Ids>::type> && ...))
    config.add_message_types<Block>();
}

template <class Block>
void register_block(caf::actor_system_config& config) {
  register_block<Block>(config, std::make_integer_sequence<caf::type_id_t, Block::end - Block::begin>{});
}

}  // namespace detail::compat

/// CAF 1's `self->mail(...)`: end it with `send`, `request`, `delegate` or `delay(time).send`, after `urgent` if
/// wanted. `self` is an actor's pointer or a `caf::scoped_actor`.
template <class Self, class... Values>
auto mail(Self* self, Values&&... values) {
  using plain = detail::compat::outgoing_mail<caf::message_priority::normal, Self, std::decay_t<Values>...>;
  return detail::mail_of<plain, Values...>{*self, {std::forward<Values>(values)...}};
}

caf::error inspect(caf::serializer& out, buffer& data);
caf::error inspect(caf::deserializer& in, buffer& data);

template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, region& handle) {
  auto words = std::bit_cast<std::array<std::uint64_t, sizeof(region) / 8>>(handle);
  return f(words, caf::meta::load_callback([&] {
             handle = std::bit_cast<region>(words);
             return caf::error{};
           }));
}

}  // namespace comm
