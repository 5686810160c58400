// What lets one source compile on CAF 0.17 and on CAF 1: this is the side for CAF 1.
#pragma once

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/detail/make_meta_object.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scheduler.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <caf/stateful_actor.hpp>
#include <iostream>  // CAF 0.17 brings it along

#include <comm/detail/adapted_field.hpp>
#include <comm/detail/fragile.hpp>
#include <comm/messages.hpp>
#include <comm/messenger.hpp>

namespace comm::detail::compat {

/// libcomm's ids lie in the gap between those of CAF's modules and those of applications.
inline constexpr caf::type_id_t first_own_type_id = 136;
static_assert(caf::detail::net_module_end <= first_own_type_id);

}  // namespace comm::detail::compat

#define COMM_DETAIL_TYPE_ID(number, type)                                                    \
  namespace caf {                                                                            \
  template <std::same_as<type> T>                                                            \
  struct type_id<T> {                                                                        \
    static constexpr type_id_t value = ::comm::detail::compat::first_own_type_id + (number); \
    static_assert(value < first_custom_type_id);                                             \
  };                                                                                         \
  template <std::same_as<type> T>                                                            \
  struct type_name<T> {                                                                      \
    static constexpr std::string_view value = #type;                                         \
  };                                                                                         \
  }

CAF_ERROR_CODE_ENUM(comm::errc)

namespace comm {
namespace detail::compat {

/// A scheduler that knows its system, as the contexts of CAF 0.17 do.
class context : public caf::scheduler {
public:
  [[nodiscard]] caf::actor_system& system() const noexcept { return *system_; }

protected:
  caf::actor_system* system_ = nullptr;
};

using caf::type_list;

/// How CAF would go about a type.
template <class Inspector, class T>
using access_to = decltype(caf::inspect_access_type<Inspector, T>());

template <class T>
consteval bool describes_itself() {
  using access = access_to<caf::serializer, T>;
  return std::is_same_v<access, caf::inspector_access_type::inspect> ||
         std::is_same_v<access, caf::inspector_access_type::specialization>;
}

template <class T>
consteval bool is_known_to_caf() {
  return !std::is_same_v<access_to<caf::serializer, T>, caf::inspector_access_type::none>;
}

/// A value without a type id fails to compile in any case. If it could not travel with one either, that is the news.
template <class T>
consteval bool check_mailed() {
  if constexpr (caf::detail::sendable<T>)
    return true;
  else
    return codec::check_mailed<caf::detail::strip_and_convert_t<T>>;
}

/// CAF's text formats need the fields of an object to have different names.
template <std::size_t Index>
inline constexpr std::array<char, 3> field_name{'_', '0' + Index / 10, '0' + Index % 10};

/// Enters types into CAF's table of meta objects, which is the process's. Entering one again changes nothing.
void announce(caf::type_id_t id, const caf::detail::meta_object& meta);
/// CAF's core types and libcomm's.
void announce_own_types();

/// Calls `visit(std::type_identity<T>{}, name)` for each type of a type id block.
template <class Block, class Visitor>
void for_each_type(const Visitor& visit) {
  [&]<caf::type_id_t... Ids>(std::integer_sequence<caf::type_id_t, Ids...>) {
    (visit(std::type_identity<caf::type_by_id_t<Block::begin + Ids>>{}, caf::type_name_by_id_v<Block::begin + Ids>),
     ...);
  }
  (std::make_integer_sequence<caf::type_id_t, Block::end - Block::begin>{});
}

template <class T>
void announce_type(std::string_view name) {
  if constexpr (codec::check_received<T>) announce(caf::type_id_v<T>, caf::detail::make_meta_object<T>(name));
}

template <class... Blocks>
void announce_types() {
  announce_own_types();
  (for_each_type<Blocks>([]<class T>(std::type_identity<T>, std::string_view name) { announce_type<T>(name); }), ...);
}

template <class Inspector, class T, std::size_t... Index, class... Fields>
bool named_fields(Inspector& f, T& object, std::index_sequence<Index...> /*indexes*/, Fields&&... members) {
  return f.object(object).fields(f.field({field_name<Index>.data(), field_name<Index>.size()}, members)...);
}

/// CAF 1 keeps no types in its configuration.
template <class Block>
void register_block(caf::actor_system_config& /*config*/) {}

/// CAF 1 keeps an actor's mailbox to itself.
template <class T, class Use>
void with_waiting_values(T& first, Use& use) {
  use(std::span<T>{std::addressof(first), 1});
}

/// CAF's own mail, whose times would overflow.
template <class Mail>
class [[nodiscard]] outgoing_mail {
public:
  /// CAF's mail cannot be moved, so it is made in place.
  template <std::invocable Make>
  explicit outgoing_mail(Make make) : mail_{make()} {}

  auto urgent() && {
    return outgoing_mail<decltype(std::move(mail_).urgent())>{[this] { return std::move(mail_).urgent(); }};
  }
  auto delay(any_duration time) && { return std::move(mail_).delay(bounded(time)); }
  auto schedule(caf::actor_clock::time_point when) && { return std::move(mail_).schedule(when); }

  template <class Handle>
  void send(const Handle& to) && {
    std::move(mail_).send(to);
  }
  template <class Handle>
  auto request(const Handle& to, any_duration timeout) && {
    return std::move(mail_).request(to, timeout == caf::infinite ? caf::infinite : bounded(timeout));
  }
  template <class Handle>
  auto delegate(const Handle& to) && {
    return std::move(mail_).delegate(to);
  }

private:
  Mail mail_;
};

}  // namespace detail::compat

/// The body of an `inspect`: `template <class F> auto inspect(F& f, point& x) { return comm::fields(f, x, x.a, x.b); }`
template <class Inspector, class T, class... Fields>
bool fields(Inspector& f, T& object, Fields&... members) {
  namespace compat = detail::compat;
  constexpr std::index_sequence_for<Fields...> indexes;
  // It prints anything, so a struct that is only printed may have pointers.
  if constexpr (std::is_same_v<Inspector, caf::detail::stringification_inspector>)
    return compat::named_fields(f, object, indexes, compat::as_field(members)...);
  else if constexpr (!(detail::codec::check_member<Fields> && ...))
    return false;
  else if constexpr (requires { f.code_fields(members...); })
    return f.code_fields(members...);
  else
    return compat::named_fields(f, object, indexes, compat::as_field(members)...);
}

namespace detail {
template <class Signature>
struct handles_type;
template <class Result, class... Inputs>
struct handles_type<Result(Inputs...)> {
  using type = caf::result<Result>(Inputs...);
};
}  // namespace detail

/// One line of a typed actor's interface: `caf::typed_actor<comm::handles<int(add_atom, int, int)>>`.
template <class Signature>
using handles = typename detail::handles_type<Signature>::type;

/// The state of a stateful actor.
template <class Self>
auto& state_of(Self* self) {
  return self->state();
}

// CAF 1 prefers these handlers to be part of each behavior, where CAF 0.17 would never call them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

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

#pragma GCC diagnostic pop

/// `self->mail(...)`: end it with `send`, `request`, `delegate` or `delay(time).send`, after `urgent` if wanted.
/// `self` is an actor's pointer or a `caf::scoped_actor`.
template <class Self, class... Values>
auto mail(Self* self, Values&&... values) {
  const auto make = [&] {
    if constexpr ((detail::compat::check_mailed<Values>() && ...))
      return self->mail(std::forward<Values>(values)...);
    else
      return self->mail(caf::unit);
  };
  return detail::mail_of<detail::compat::outgoing_mail<decltype(make())>, Values...>{make};
}

template <class Inspector>
bool inspect(Inspector& f, errc& code) {
  if constexpr (std::is_same_v<Inspector, caf::detail::stringification_inspector>)
    return f.value(name_of(code));
  else
    return f.apply([&] { return static_cast<std::uint8_t>(code); }, [&](std::uint8_t number) { code = errc{number}; });
}

template <class Inspector>
bool inspect(Inspector& f, buffer& data) {
  std::size_t size = data.size();
  if (!f.begin_sequence(size)) return false;
  if constexpr (Inspector::is_loading) {
    data = buffer{size};
    return f.value(caf::span<std::byte>{data.writable().data(), size}) && f.end_sequence();
  } else {
    return f.value(caf::span<const std::byte>{data.view().data(), size}) && f.end_sequence();
  }
}

template <class Inspector>
bool inspect(Inspector& f, region& handle) {
  using words = std::array<std::uint64_t, sizeof(region) / 8>;
  return f.apply([&] { return std::bit_cast<words>(handle); },
                 [&](words read) { handle = std::bit_cast<region>(read); });
}

}  // namespace comm
