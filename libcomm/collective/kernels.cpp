#include "libcomm/collective/kernels.hpp"

namespace comm::detail {
namespace {

template <reduction Which, class T>
[[gnu::always_inline]] inline void combine_all(void* result, const void* left, const void* right, std::size_t count) {
  // Narrow integers would be promoted to int, whose overflow is undefined.
  using wide = std::conditional_t<Which == reduction::product, std::common_type_t<T, unsigned>, T>;
  const auto combine = [](wide first, wide second) { return static_cast<T>(built_in<Which>{}(first, second)); };
  auto* const results = static_cast<T*>(result);
  const auto* const lefts = static_cast<const T*>(left);
  const auto* const rights = static_cast<const T*>(right);
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) results[i] = combine(lefts[i], rights[i]);
}

#ifdef __x86_64__
template <reduction Which, class T>
[[gnu::target("avx2")]] void combine_with_avx2(void* result, const void* left, const void* right, std::size_t count) {
  combine_all<Which, T>(result, left, right, count);
}
#endif

template <reduction Which, class T>
combine_function* best_kernel() noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return combine_with_avx2<Which, T>;
#endif
  return combine_all<Which, T>;
}

/// Only comparisons need the signed type. Other operations use the unsigned `Bits`, which wraps around.
template <class T, class Bits = T>
combine_function* kernel_for(reduction operation) noexcept {
  using enum reduction;
  if constexpr (std::is_integral_v<T>) {
    if (operation == bit_and) return best_kernel<bit_and, Bits>();
    if (operation == bit_or) return best_kernel<bit_or, Bits>();
    if (operation == bit_xor) return best_kernel<bit_xor, Bits>();
  }
  switch (operation) {
    case sum: return best_kernel<sum, Bits>();
    case product: return best_kernel<product, Bits>();
    case min: return best_kernel<min, T>();
    case max: return best_kernel<max, T>();
    case logical_and: return best_kernel<logical_and, Bits>();
    case logical_or: return best_kernel<logical_or, Bits>();
    default: return nullptr;
  }
}

}  // namespace

combine_function* find_kernel(reduction operation, scalar type) noexcept {
  switch (type) {
    case scalar::int8: return kernel_for<std::int8_t, std::uint8_t>(operation);
    case scalar::int16: return kernel_for<std::int16_t, std::uint16_t>(operation);
    case scalar::int32: return kernel_for<std::int32_t, std::uint32_t>(operation);
    case scalar::int64: return kernel_for<std::int64_t, std::uint64_t>(operation);
    case scalar::uint8: return kernel_for<std::uint8_t>(operation);
    case scalar::uint16: return kernel_for<std::uint16_t>(operation);
    case scalar::uint32: return kernel_for<std::uint32_t>(operation);
    case scalar::uint64: return kernel_for<std::uint64_t>(operation);
    case scalar::float32: return kernel_for<float>(operation);
    case scalar::float64: return kernel_for<double>(operation);
    case scalar::other: break;
  }
  return nullptr;
}

}  // namespace comm::detail
