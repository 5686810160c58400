// The value that an operation gives. It lives behind the completion's `data`, which shows no bytes. So it lasts as long
// as the operation can write it, whoever has stopped waiting.
#pragma once

#include <new>
#include <optional>

#include <comm/completion.hpp>
#include <comm/detail/small_blocks.hpp>

namespace comm::detail {

/// An operation with such a result gives no value.
template <class Result>
concept completion_kind = std::is_base_of_v<completion, Result>;

template <class T>
class value_storage : public storage {
public:
  explicit value_storage(T initial = {}) : value(std::move(initial)) {}

  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* memory, std::size_t size) noexcept { free_block(memory, size); }
  static void* operator new(std::size_t size, std::align_val_t alignment) { return ::operator new(size, alignment); }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }

  /// After the operation has succeeded.
  virtual T& get() { return value; }

  T value;
};

template <class T>
struct value_with_input final : value_storage<T> {
  value_with_input(T initial, T given) : value_storage<T>{std::move(initial)}, input(std::move(given)) {}

  T input;
};

/// Has `make` work the value out when it is first asked for.
template <class T, class Make>
class late_value final : public value_storage<T> {
public:
  explicit late_value(Make make) : make_{std::move(make)} {}

  T& get() override {
    if (make_) this->value = (*make_)();
    make_.reset();
    return this->value;
  }

private:
  std::optional<Make> make_;
};

/// Owns a `Storage`, until the operation takes `holder` over.
template <class Storage>
struct boxed {
  template <class... Arguments>
  explicit boxed(std::in_place_t /*construct*/, Arguments&&... arguments)
      : content{new Storage{std::forward<Arguments>(arguments)...}}, holder{buffer_access::make(content, {})} {}

  Storage* content;
  buffer holder;
};

template <class T>
T& value_in_completion(const completion& end) {
  return static_cast<value_storage<T>*>(buffer_access::owner(end.data))->get();
}

/// What an operation that has succeeded gives.
template <class Result>
Result take_result([[maybe_unused]] completion& end) {
  if constexpr (completion_kind<Result>)
    return Result{std::move(end)};
  else if constexpr (!std::is_void_v<Result>)
    return std::move(value_in_completion<Result>(end));
}

/// Calls `use` with that, in the form that it takes, or with nothing.
template <class Result, class Function>
decltype(auto) use_result(Function& use, completion& end) {
  using given = std::conditional_t<std::is_void_v<Result>, done, Result>;
  if constexpr (std::is_invocable_v<Function&, given>) {
    return use(take_result<given>(end));
  } else if constexpr (std::is_invocable_v<Function&>) {
    return use();
  } else {
    given result = take_result<given>(end);
    return use(result);
  }
}

}  // namespace comm::detail
