// Finds the handler of a behavior for a message, as CAF does, and remembers it for the next of its kind.
#pragma once

#include <caf/detail/behavior_impl.hpp>
#include <caf/detail/default_invoke_result_visitor.hpp>

#include <comm/detail/direct_handler.hpp>

#include "actors/caf/v0_17/mail_run.hpp"

namespace comm::detail::compat {

/// Drops the empty result of a handler for mail that is no request, for which CAF would first make a promise.
class result_visitor final : public caf::detail::default_invoke_result_visitor<caf::scheduled_actor> {
public:
  explicit result_visitor(caf::scheduled_actor& actor) : default_invoke_result_visitor{&actor}, actor_{actor} {}

  using default_invoke_result_visitor::operator();
  void operator()(caf::message& result) override {
    if (result.cvals() || wants_answer(*actor_.current_mailbox_element()))
      default_invoke_result_visitor::operator()(result);
  }

  static bool wants_answer(const caf::mailbox_element& mail) noexcept {
    return !mail.mid.is_async() || !mail.stages.empty();
  }

private:
  caf::scheduled_actor& actor_;
};

/// Calls handlers for the present mail of one actor.
class handler_match {
public:
  explicit handler_match(caf::scheduled_actor& actor) noexcept : actor_{actor} {}

  /// As the behavior's own call.
  caf::match_case::result call(caf::detail::behavior_impl& behavior, caf::type_erased_tuple& values,
                               std::uint32_t types);
  /// Empty unless the last `call` has found a handler that can be called directly.
  [[nodiscard]] const direct_handler& found() const noexcept { return found_; }

private:
  /// A behavior's class fixes its handlers' types, so the one that takes a single value of some type is always the
  /// same.
  struct known_match {
    const std::type_info* behavior = nullptr;
    /// The address of its `type_info`, or CAF's number for it.
    std::uintptr_t type = 0;
    std::uint32_t place = 0;
    /// Of the handler in its `match_case`.
    std::uint32_t offset = 0;
    decltype(direct_handler::call) call = nullptr;
  };

  struct opener : caf::detail::behavior_impl {
    using behavior_impl::begin_;
    using behavior_impl::end_;
  };

  /// 0 unless it is a single value whose type alone decides. CAF gives all of the application's types the number 0.
  static std::uintptr_t single_type_of(const caf::type_erased_tuple& values, std::uint32_t types) noexcept {
    const std::uint32_t number = types - caf::add_to_type_token(caf::make_type_token<>(), 0);
    if (number >= caf::type_nrs || number == caf::type_nr<caf::atom_value>::value) return 0;
    return number != 0 ? number : reinterpret_cast<std::uintptr_t>(values.type(0).second);
  }
  caf::match_case::result invoke(caf::match_case& handler, caf::type_erased_tuple& values);

  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::array<known_match, 16> known_;

  caf::scheduled_actor& actor_;
  direct_handler found_;
};

inline constinit thread_local std::array<handler_match::known_match, 16> handler_match::known_{};

inline caf::match_case::result handler_match::invoke(caf::match_case& handler, caf::type_erased_tuple& values) {
  result_visitor results{actor_};
  last_handler = {};
  const auto result = handler.invoke(results, values);
  // A handler with a result leaves no trace, but may itself have called another behavior's.
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(last_handler.handler) - reinterpret_cast<std::uintptr_t>(&handler);
  if (offset <= sizeof handler) found_ = last_handler;
  return result;
}

inline caf::match_case::result handler_match::call(caf::detail::behavior_impl& behavior, caf::type_erased_tuple& values,
                                                   std::uint32_t types) {
  found_ = {};
  const std::span<const caf::match_case_info> cases{behavior.*&opener::begin_, behavior.*&opener::end_};
  if (cases.empty()) {
    result_visitor results{actor_};
    return behavior.invoke(results, values);
  }
  const std::uintptr_t type = single_type_of(values, types);
  const std::uintptr_t hash = (type ^ reinterpret_cast<std::uintptr_t>(&typeid(behavior))) * 0x9e3779b97f4a7c15;
  known_match& known = known_[hash >> 60];
  if (known.type == type && known.behavior == &typeid(behavior)) {
    caf::match_case& handler = *cases[known.place].ptr;
    if (known.call == nullptr || result_visitor::wants_answer(*actor_.current_mailbox_element()) || values.shared())
      return invoke(handler, values);
    static constexpr std::uint16_t at_start = 0;
    found_ = {known.call, reinterpret_cast<std::byte*>(&handler) + known.offset};
    found_.call(found_.handler, static_cast<std::byte*>(const_cast<void*>(values.get(0))), &at_start);
    return caf::match_case::match;
  }
  for (std::uint32_t place = 0; place < cases.size(); ++place) {
    if (cases[place].type_token != types) continue;
    const auto result = invoke(*cases[place].ptr, values);
    if (result == caf::match_case::no_match) continue;
    const auto offset =
        reinterpret_cast<std::uintptr_t>(found_.handler) - reinterpret_cast<std::uintptr_t>(cases[place].ptr);
    if (type != 0) known = {&typeid(behavior), type, place, static_cast<std::uint32_t>(offset), found_.call};
    return result;
  }
  return caf::match_case::no_match;
}

/// The handler that has taken a run's last message. It takes the next too, unless that has other atoms or the actor
/// has changed its behavior.
class run_handler {
public:
  explicit run_handler(mail_run& run) noexcept : run_{run} {
    for (std::size_t field = 0; field < run.record().count; ++field)
      if (run.record().fields[field]->key.first == caf::type_nr<caf::atom_value>::value)
        atoms_[atom_count_++].offset = run.record().offsets[field];
  }

  [[nodiscard]] bool takes_next(const caf::detail::behavior_impl& behavior) const noexcept {
    if (&behavior != behavior_) return false;
    for (const atom& each : std::span{atoms_}.first(atom_count_))
      if (each.value != atom_at(each.offset)) return false;
    return true;
  }
  void call() const { handler_.call(handler_.handler, run_.first(), run_.record().offsets.data()); }
  /// As `handler_match::call`.
  caf::match_case::result find_and_call(caf::scheduled_actor& actor, caf::detail::behavior_impl& behavior) {
    for (atom& each : std::span{atoms_}.first(atom_count_)) each.value = atom_at(each.offset);
    handler_match match{actor};
    const auto result = match.call(behavior, run_, run_.record().token);
    handler_ = match.found();
    behavior_ = handler_.call != nullptr ? &behavior : nullptr;
    return result;
  }
  /// Call it when CAF handles a message, after which another behavior may have the same address.
  void forget() noexcept { behavior_ = nullptr; }

private:
  struct atom {
    std::uint16_t offset = 0;
    caf::atom_value value{};
  };

  [[nodiscard]] caf::atom_value atom_at(std::uint16_t offset) const noexcept {
    return *reinterpret_cast<const caf::atom_value*>(run_.first() + offset);
  }

  mail_run& run_;
  const caf::detail::behavior_impl* behavior_ = nullptr;
  direct_handler handler_;
  std::array<atom, record_type::most_fields> atoms_;
  std::size_t atom_count_ = 0;
};

}  // namespace comm::detail::compat
