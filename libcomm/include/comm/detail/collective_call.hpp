// The arguments of a collective, with their types turned into values.
#pragma once

#include <bit>
#include <functional>
#include <typeinfo>
#include <vector>

#include <comm/buffer.hpp>
#include <comm/detail/borrowing.hpp>
#include <comm/reduction.hpp>

namespace comm::detail {

enum class collective : std::uint8_t {
  barrier,
  broadcast,
  reduce,
  allreduce,
  gather,
  allgather,
  scatter,
  all_to_all,
  reduce_scatter,
  scan,
  exclusive_scan,
  dup,
  split,
  quiesce,
};

enum class scalar : std::uint8_t { other, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64 };

inline constexpr std::size_t strictest_alignment = 64;

struct element_type {
  std::size_t size = 1;
  scalar number = scalar::other;
  /// Mangled; only for what is no scalar.
  const char* name = "";

  template <class T>
  static element_type of() noexcept {
    static_assert(alignof(T) <= strictest_alignment, "a collective's elements may be aligned to 64 bytes at most");
    if constexpr (is_scalar<T>) {
      constexpr int width = std::countr_zero(sizeof(T));
      if constexpr (std::is_floating_point_v<T>) return {sizeof(T), sizeof(T) == 4 ? scalar::float32 : scalar::float64};
      constexpr scalar narrowest = std::is_signed_v<T> ? scalar::int8 : scalar::uint8;
      return {sizeof(T), static_cast<scalar>(static_cast<int>(narrowest) + width)};
    } else {
      return {sizeof(T), scalar::other, typeid(T).name()};
    }
  }

  template <class T>
  static constexpr bool is_scalar = (std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8) ||
                                    std::is_same_v<T, float> || std::is_same_v<T, double>;
};

/// Sets `result[i]` to `left[i]` combined with `right[i]`. `result` may be either of them.
using combine_function = void(void* result, const void* left, const void* right, std::size_t count);

template <class Operation>
inline constexpr reduction reduction_of = reduction::users;
template <reduction Which>
inline constexpr reduction reduction_of<built_in<Which>> = Which;

struct collective_call {
  collective kind = collective::barrier;
  element_type type;
  std::span<const std::byte> input;
  std::span<std::byte> output;
  container_ref input_container;
  container_ref output_container;
  /// The input and the output belong to the request.
  bool owns_memory = false;
  int root = 0;
  reduction operation = reduction::none;
  /// Empty where the library has a kernel.
  std::function<combine_function> combine;
  /// The ranks' shares have lengths of their own: these, where this rank has to know them.
  bool uneven = false;
  std::vector<std::size_t> input_counts;
  std::vector<std::size_t> output_counts;
};

template <class In, class Out>
collective_call make_collective(collective kind, In& input, Out& output, int root = 0) {
  using element = element_of<Out>;
  static_assert(std::is_same_v<element_of<In>, element>,
                "a collective's input and output must have the same type of element");
  static_assert(std::ranges::output_range<decltype(elements_of(output)), element>,
                "a collective's output must not be constant");
  collective_call call;
  call.kind = kind;
  call.type = element_type::of<element>();
  call.input = std::as_bytes(elements_of(input));
  call.output = std::as_writable_bytes(elements_of(output));
  call.input_container = container_of(input);
  call.output_container = container_of(output);
  call.root = root;
  return call;
}

template <class In, class Out, class Operation>
collective_call make_reduction(collective kind, In& input, Out& output, Operation operation, int root = 0) {
  using element = element_of<Out>;
  constexpr reduction which = reduction_of<Operation>;
  static_assert(std::is_invocable_r_v<element, Operation&, const element&, const element&>,
                "a reduction's operation must take two elements and give one");
  static_assert(!std::is_floating_point_v<element> || which < reduction::bit_and || which > reduction::bit_xor,
                "bitwise reductions are for integers");
  collective_call call = make_collective(kind, input, output, root);
  call.operation = which;
  if constexpr (which == reduction::users || !element_type::is_scalar<element>)
    call.combine = [apply = std::move(operation)](void* result, const void* left, const void* right,
                                                  std::size_t count) mutable {
      for (std::size_t i = 0; i < count; ++i)
        static_cast<element*>(result)[i] =
            apply(static_cast<const element*>(left)[i], static_cast<const element*>(right)[i]);
    };
  return call;
}

inline collective_call with_counts(collective_call call, std::vector<std::size_t> input,
                                   std::vector<std::size_t> output) {
  call.uneven = true;
  call.input_counts = std::move(input);
  call.output_counts = std::move(output);
  return call;
}

}  // namespace comm::detail
