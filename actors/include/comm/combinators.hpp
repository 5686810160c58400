// Awaiting several things at once, and other ways to await one. Each takes what a task can await, and gives such a
// thing. It takes its arguments over, lvalues and the elements of a range too. See docs/coroutines.md.
#pragma once

#include <caf/expected.hpp>
#include <variant>

#include <comm/task.hpp>

namespace comm {

/// What `comm::any` gives: a tuple or a vector with a `std::optional` for each. That of the first to succeed is set,
/// and so is that of any other that succeeded before it could be cancelled.
template <class Results>
class first_of : public Results {
public:
  /// For libcomm alone.
  first_of(Results results, std::size_t index) : Results(std::move(results)), index_{index} {}

  /// The first to succeed.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }

private:
  std::size_t index_;
};

namespace detail {

/// `void` has no place in a tuple.
template <class Wait, class Result = typename Wait::result_type>
using item_of = std::conditional_t<std::is_void_v<Result>, std::monostate, Result>;

template <class Wait>
item_of<Wait> take_item(Wait& ended) {
  if constexpr (std::is_void_v<typename Wait::result_type>)
    return ended.take(), std::monostate{};
  else
    return ended.take();
}

template <class Wait>
std::optional<item_of<Wait>> take_success(Wait& ended) {
  if (ended.has_failed()) return std::nullopt;
  return std::optional<item_of<Wait>>{std::in_place, take_item(ended)};
}

template <group_wait::rule Rule, class... Waits>
class tuple_wait : public group_wait {
public:
  using result_type = std::conditional_t<Rule == rule::first_failure, std::tuple<item_of<Waits>...>,
                                         first_of<std::tuple<std::optional<item_of<Waits>>...>>>;

  explicit tuple_wait(Waits... waits) : group_wait{Rule}, waits_{std::move(waits)...} {}

  result_type take() {
    check();
    return std::apply([this](Waits&... each) { return take_from(each...); }, waits_);
  }

private:
  [[nodiscard]] std::size_t size() const final { return sizeof...(Waits); }
  wait_node& at(std::size_t index) final {
    return std::apply(
        [index](Waits&... each) -> wait_node& { return *std::array<wait_node*, sizeof...(Waits)>{&each...}[index]; },
        waits_);
  }
  result_type take_from(Waits&... each) {
    if (has_failed()) {
      const wait_node* const cause = &at(decider());
      ((&each == cause ? void(each.take()) : void()), ...);
    }
    if constexpr (Rule == rule::first_failure)
      return result_type{take_item(each)...};
    else
      return {std::tuple<std::optional<item_of<Waits>>...>{take_success(each)...}, decider()};
  }

  std::tuple<Waits...> waits_;
};

template <group_wait::rule Rule, class Wait>
class range_wait : public group_wait {
public:
  using result_type = std::conditional_t<
      Rule == rule::first_end, first_of<std::vector<std::optional<item_of<Wait>>>>,
      std::conditional_t<std::is_void_v<typename Wait::result_type>, void, std::vector<item_of<Wait>>>>;

  template <class Range>
  range_wait(std::in_place_t /*from*/, Range& given) : group_wait{Rule} {
    if constexpr (std::ranges::sized_range<Range>) waits_.reserve(std::ranges::size(given));
    for (auto&& each : given) waits_.push_back(make_wait(each));
  }

  result_type take() {
    check();
    if (has_failed()) waits_[decider()].take();
    if constexpr (Rule == rule::first_end)
      return {collect(take_success<Wait>), decider()};
    else if constexpr (!std::is_void_v<result_type>)
      return collect(take_item<Wait>);
  }

private:
  [[nodiscard]] std::size_t size() const final { return waits_.size(); }
  wait_node& at(std::size_t index) final { return waits_[index]; }
  template <class Item>
  std::vector<Item> collect(Item (*take_one)(Wait&)) {
    std::vector<Item> items;
    items.reserve(waits_.size());
    for (Wait& each : waits_) items.push_back(take_one(each));
    return items;
  }

  std::vector<Wait> waits_;
};

template <class Wait>
class expected_wait : public wrapping_wait {
public:
  using value_type = typename Wait::result_type;
  using result_type = caf::expected<value_type>;

  explicit expected_wait(Wait wait) : wrapping_wait{effect::hides_failure}, wait_{std::move(wait)} {}

  result_type take() {
    check();
    if (has_failed()) wait_.take();
    try {
      if constexpr (std::is_void_v<value_type>)
        return wait_.take(), result_type{};
      else
        return result_type{wait_.take()};
    } catch (const reply_error& problem) {
      return result_type{caf::error{problem.reason()}};
    } catch (const error& problem) {
      return result_type{to_error(problem.status())};
    }
  }

private:
  wait_node& inner() final { return wait_; }

  Wait wait_;
};

template <class Wait>
class holding_wait : public wrapping_wait {
public:
  using result_type = typename Wait::result_type;

  explicit holding_wait(Wait wait) : wrapping_wait{effect::holds_mail}, wait_{std::move(wait)} {}

  result_type take() {
    check();
    return wait_.take();
  }

private:
  wait_node& inner() final { return wait_; }

  Wait wait_;
};

template <class Wait, class... Awaitables>
auto combine(Awaitables&&... given) {
  return fragile_if<(is_miscompiled<Awaitables> || ...), Wait>{Wait{make_wait(given)...}};
}

template <class Range>
concept awaitable_range = std::ranges::range<Range> && awaitable<std::ranges::range_reference_t<Range>>;

}  // namespace detail

/// Runs them side by side, and gives a tuple of their results, with `std::monostate` for `void`. The first to fail has
/// the others cancelled, and is thrown when they have ended.
template <detail::awaitable... Awaitables>
[[nodiscard]] auto all(Awaitables&&... each) {
  using wait = detail::tuple_wait<detail::group_wait::rule::first_failure, detail::wait_for<Awaitables>...>;
  return detail::combine<wait>(std::forward<Awaitables>(each)...);
}
/// The same for a range. It gives a vector, or `void`.
template <detail::awaitable_range Range>
[[nodiscard]] auto all(Range&& range) {
  using wait = detail::wait_for<std::ranges::range_reference_t<Range>>;
  return detail::range_wait<detail::group_wait::rule::first_failure, wait>{std::in_place, range};
}

/// Runs them side by side until one ends, cancels the others, and waits until those have ended too. Gives a `first_of`.
/// If none has succeeded, it throws the failure of the first.
template <detail::awaitable... Awaitables>
[[nodiscard]] auto any(Awaitables&&... each) {
  using wait = detail::tuple_wait<detail::group_wait::rule::first_end, detail::wait_for<Awaitables>...>;
  return detail::combine<wait>(std::forward<Awaitables>(each)...);
}
/// The same for a range. An empty one throws `errc::invalid_argument`.
template <detail::awaitable_range Range>
[[nodiscard]] auto any(Range&& range) {
  using wait = detail::wait_for<std::ranges::range_reference_t<Range>>;
  return detail::range_wait<detail::group_wait::rule::first_end, wait>{std::in_place, range};
}

/// Gives a `caf::expected` in place of throwing `comm::error`. Other exceptions pass, and so does the cancellation of
/// the task that awaits it.
template <detail::awaitable Awaitable>
[[nodiscard]] auto as_expected(Awaitable&& given) {
  return detail::combine<detail::expected_wait<detail::wait_for<Awaitable>>>(std::forward<Awaitable>(given));
}

/// Until `given` has ended the actor handles no other mail, and resumes no other task, as under CAF's `await`.
template <detail::awaitable Awaitable>
[[nodiscard]] auto holding_mail(Awaitable&& given) {
  return detail::combine<detail::holding_wait<detail::wait_for<Awaitable>>>(std::forward<Awaitable>(given));
}

}  // namespace comm

template <class... Results>
struct std::tuple_size<comm::first_of<std::tuple<Results...>>> : std::tuple_size<std::tuple<Results...>> {};
template <std::size_t Index, class... Results>
struct std::tuple_element<Index, comm::first_of<std::tuple<Results...>>>
    : std::tuple_element<Index, std::tuple<Results...>> {};
