// The keys of pipelines. A key is a value: it owns what it is made of, and equal keys hash alike on every rank.
#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <ranges>

#include <comm/detail/codec.hpp>

namespace comm::detail::keys {

using codec::is_a;
using codec::tuple_like;

/// Whether `T` refers to memory that it does not own, or is a standard container of such a type.
template <class T>
inline constexpr bool borrows =
    std::is_pointer_v<T> || std::is_reference_v<T> || std::ranges::view<T> || is_a<T, std::reference_wrapper>;
template <class T, std::size_t Size>
inline constexpr bool borrows<std::array<T, Size>> = borrows<T>;
template <template <class...> class Holder, class... Ts>
requires tuple_like<Holder<Ts...>> || is_a<Holder<Ts...>, std::optional> || is_a<Holder<Ts...>, std::variant> ||
    requires {
  typename Holder<Ts...>::allocator_type;
}
inline constexpr bool borrows<Holder<Ts...>> = (borrows<std::remove_cv_t<Ts>> || ...);

template <class T, class... Before>
consteval bool has_borrowing_member();

struct any_member {
  template <class T>
  operator T() const;
};

struct owning_member {
  template <class T>
  operator T() const;
  template <class T>
  requires(borrows<T> || has_borrowing_member<T>()) operator T() const = delete;
};

/// Initialises an aggregate's members one by one, until one takes any value but an owning one.
template <class T, class... Before>
consteval bool has_borrowing_member() {
  if constexpr (!std::is_aggregate_v<T> || sizeof...(Before) == 32)
    return false;
  else if constexpr (requires { T{Before{}..., owning_member{}}; })
    return has_borrowing_member<T, Before..., owning_member>();
  else
    return requires {
      T{Before{}..., any_member{}};
    };
}

enum class shape { number, real, time, text, reference, tuple, optional, variant, array, sequence, users, unfit };

template <class K>
consteval shape shape_of() {
  if constexpr (std::is_integral_v<K> || std::is_enum_v<K>)
    return shape::number;
  else if constexpr (std::is_floating_point_v<K>)
    return shape::real;
  else if constexpr (is_a<K, std::chrono::duration> || is_a<K, std::chrono::time_point>)
    return shape::time;
  else if constexpr (std::is_same_v<K, std::string> || std::is_same_v<K, std::string_view> ||
                     std::is_same_v<std::decay_t<K>, const char*> || std::is_same_v<std::decay_t<K>, char*>)
    return shape::text;
  else if constexpr (is_a<K, std::reference_wrapper>)
    return shape::reference;
  else if constexpr (tuple_like<K>)
    return shape::tuple;
  else if constexpr (is_a<K, std::optional>)
    return shape::optional;
  else if constexpr (is_a<K, std::variant>)
    return shape::variant;
  else if constexpr (codec::fixed_range<K>)
    return shape::array;
  else if constexpr (is_a<K, std::vector> || std::ranges::view<K>)
    return shape::sequence;
  else if constexpr (std::is_pointer_v<K> || is_a<K, std::shared_ptr> || is_a<K, std::unique_ptr>)
    return shape::unfit;
  else if constexpr (std::is_default_constructible_v<std::hash<K>>)
    return has_borrowing_member<K>() ? shape::unfit : shape::users;
  else
    return shape::unfit;
}

template <class K>
inline constexpr shape shape_v = shape_of<std::remove_cvref_t<K>>();

/// `type` is the value that stands for a key of type `K`. `fits` says whether there is one, and `is_exact` whether a
/// `K` is that value as it is.
template <class K, shape = shape_v<K>>
struct owned {
  using type = K;
  static constexpr bool fits = shape_v<K> != shape::unfit;
  static constexpr bool is_exact = shape_v<K> != shape::real;
};

template <class K>
using owned_of = owned<std::remove_cvref_t<K>>;
template <class K>
using owned_t = typename owned_of<K>::type;

template <class K, class Type, class... Parts>
struct owned_parts {
  using type = Type;
  static constexpr bool fits = (owned_of<Parts>::fits && ...);
  static constexpr bool is_exact = std::is_same_v<K, Type> && (owned_of<Parts>::is_exact && ...);
};

template <class K>
struct owned<K, shape::text> : owned_parts<K, std::string> {};
template <class T>
struct owned<std::reference_wrapper<T>, shape::reference> : owned_parts<void, owned_t<T>, T> {};
template <class A, class B>
struct owned<std::pair<A, B>, shape::tuple> : owned_parts<std::pair<A, B>, std::pair<owned_t<A>, owned_t<B>>, A, B> {};
template <class... Ts>
struct owned<std::tuple<Ts...>, shape::tuple> : owned_parts<std::tuple<Ts...>, std::tuple<owned_t<Ts>...>, Ts...> {};
template <class T>
struct owned<std::optional<T>, shape::optional> : owned_parts<std::optional<T>, std::optional<owned_t<T>>, T> {};
template <class... Ts>
struct owned<std::variant<Ts...>, shape::variant>
    : owned_parts<std::variant<Ts...>, std::variant<owned_t<Ts>...>, Ts...> {};
template <class T, std::size_t Size>
struct owned<std::array<T, Size>, shape::array> : owned_parts<std::array<T, Size>, std::array<owned_t<T>, Size>, T> {};
template <class T, std::size_t Size>
struct owned<T[Size], shape::array> : owned_parts<void, std::array<owned_t<T>, Size>, T> {};
template <class K>
struct owned<K, shape::sequence>
    : owned_parts<K, std::vector<owned_t<std::ranges::range_value_t<K>>>, std::ranges::range_value_t<K>> {};

/// All NaNs are one key, and so are the two zeros.
template <class Real>
Real canonical(Real number) noexcept {
  if (std::isnan(number)) return std::numeric_limits<Real>::quiet_NaN();
  return number == 0 ? Real{0} : number;
}

template <class K>
std::string_view text_in(const K& key) {
  if constexpr (std::is_array_v<K>) {
    // A field of fixed width has no terminator when it is full.
    return {key, std::ranges::find(key, '\0')};
  } else {
    if constexpr (std::is_pointer_v<K>)
      if (key == nullptr) throw error{errc::invalid_argument, "a key function gave a null pointer"};
    return key;
  }
}

template <class K>
auto ticks_in(const K& time) noexcept {
  if constexpr (is_a<K, std::chrono::duration>)
    return time.count();
  else
    return time.time_since_epoch().count();
}

/// Calls `use` with the variant's index as a constant.
template <std::size_t Index = 0, class Variant>
auto with_index(const Variant& key, auto use) {
  if constexpr (Index + 1 < std::variant_size_v<Variant>)
    if (key.index() != Index) return with_index<Index + 1>(key, use);
  return use(std::integral_constant<std::size_t, Index>{});
}

/// A view is taken by value, because some can only be read when they are not constant.
template <class K>
void for_each_in(const K& range, auto use) {
  std::conditional_t<std::ranges::range<const K>, const K&, K> readable = range;
  for (const std::ranges::range_value_t<K>& each : readable) use(each);
}

template <class K>
owned_t<K> own(const K& key) {
  using result = owned_t<K>;
  constexpr shape form = shape_v<K>;
  if constexpr (owned<K>::is_exact) {
    return key;
  } else if constexpr (form == shape::real) {
    return canonical(key);
  } else if constexpr (form == shape::text) {
    return result{text_in(key)};
  } else if constexpr (form == shape::reference) {
    return keys::own(key.get());
  } else if constexpr (form == shape::tuple) {
    return std::apply([](const auto&... each) { return result{keys::own(each)...}; }, key);
  } else if constexpr (form == shape::optional) {
    return key ? result{std::in_place, keys::own(*key)} : result{};
  } else if constexpr (form == shape::variant) {
    return with_index(key, [&](auto at) { return result{std::in_place_index<at()>, keys::own(std::get<at()>(key))}; });
  } else if constexpr (form == shape::array) {
    result parts{};
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = keys::own(key[i]);
    return parts;
  } else {
    result parts;
    for_each_in(key, [&](const auto& each) { parts.push_back(keys::own(each)); });
    return parts;
  }
}

inline std::uint64_t mix(std::uint64_t bits) noexcept {
  const auto product = __extension__ static_cast<unsigned __int128>(bits) * 0x9e3779b97f4a7c15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

/// Checkpoints depend on it, so unlike `std::hash` it must never change.
inline std::size_t hash_text(std::string_view text) noexcept {
  const auto word = [&]<class Word>(Word bits, std::size_t at) -> std::uint64_t {
    std::memcpy(&bits, text.data() + at, sizeof bits);
    return bits;
  };
  const std::size_t size = text.size();
  std::uint64_t sum = size * 0xd6e8feb86659fd93;
  if (size >= 8) {
    for (std::size_t at = 0; at + 8 < size; at += 8) sum = mix(sum ^ word(std::uint64_t{}, at));
    sum ^= word(std::uint64_t{}, size - 8);
  } else if (size >= 4) {
    sum ^= word(std::uint32_t{}, 0) << 32 | word(std::uint32_t{}, size - 4);
  } else if (size != 0) {
    sum ^= word(std::uint8_t{}, 0) << 16 | word(std::uint8_t{}, size / 2) << 8 | word(std::uint8_t{}, size - 1);
  }
  return mix(sum);
}

/// The same for a key and for `own(key)`, so that routing an item copies nothing.
template <class K>
std::size_t hash(const K& key) {
  constexpr shape form = shape_v<K>;
  std::size_t sum = 0;
  [[maybe_unused]] const auto add = [&sum](const auto& part) {
    sum = (sum + keys::hash(part) + 1) * 0x9e3779b97f4a7c15;
    sum ^= sum >> 32;
  };
  if constexpr (form == shape::number) {
    sum = static_cast<std::size_t>(key);
  } else if constexpr (form == shape::real) {
    sum = std::bit_cast<std::uint64_t>(canonical(static_cast<double>(key)));
  } else if constexpr (form == shape::time) {
    sum = keys::hash(ticks_in(key));
  } else if constexpr (form == shape::text) {
    sum = hash_text(text_in(key));
  } else if constexpr (form == shape::reference) {
    sum = keys::hash(key.get());
  } else if constexpr (form == shape::tuple) {
    std::apply([&](const auto&... each) { (add(each), ...); }, key);
  } else if constexpr (form == shape::optional) {
    if (key) add(*key);
  } else if constexpr (form == shape::variant) {
    add(key.index());
    std::visit(add, key);
  } else if constexpr (form == shape::users) {
    sum = std::hash<K>{}(key);
  } else {
    for_each_in(key, add);
  }
  return sum;
}

/// Most keys are shorter than a call of `memcmp` is worth.
inline bool same_text(std::string_view a, std::string_view b) noexcept {
  if (a.size() != b.size() || a.size() < 4 || a.size() > 8) return a == b;
  const std::size_t last = a.size() - 4;
  return std::memcmp(a.data(), b.data(), 4) == 0 && std::memcmp(a.data() + last, b.data() + last, 4) == 0;
}

/// For owned keys: `==`, except that a NaN equals a NaN.
template <class K>
bool same(const K& a, const K& b) {
  constexpr shape form = shape_v<K>;
  if constexpr (form == shape::real) {
    return a == b || (std::isnan(a) && std::isnan(b));
  } else if constexpr (form == shape::text) {
    return same_text(a, b);
  } else if constexpr (form == shape::time) {
    return keys::same(ticks_in(a), ticks_in(b));
  } else if constexpr (form == shape::tuple) {
    return [&]<std::size_t... At>(std::index_sequence<At...>) {
      return (keys::same(std::get<At>(a), std::get<At>(b)) && ...);
    }
    (std::make_index_sequence<std::tuple_size_v<K>>{});
  } else if constexpr (form == shape::optional) {
    return a && b ? keys::same(*a, *b) : !a && !b;
  } else if constexpr (form == shape::variant) {
    return a.index() == b.index() &&
           with_index(a, [&](auto at) { return keys::same(std::get<at()>(a), std::get<at()>(b)); });
  } else if constexpr (form == shape::array || form == shape::sequence) {
    return std::ranges::equal(a, b, keys::same<typename K::value_type>);
  } else {
    return std::equal_to<K>{}(a, b);
  }
}

/// A checkpoint keeps keys by shard, so that any number of replicas can share them out anew.
inline constexpr std::size_t shards = 1024;

/// An integer is its own hash, so without mixing, keys that are all even would use half of the shards.
inline std::size_t shard_for(std::size_t key_hash) noexcept {
  return mix(key_hash) * 0xd6e8feb86659fd93 >> 54;
}

inline std::size_t owner_of(std::size_t shard, std::size_t replicas) noexcept {
  return shard * replicas / shards;
}

inline std::size_t replica_for(std::size_t key_hash, std::size_t replicas) noexcept {
  return owner_of(shard_for(key_hash), replicas);
}

template <class KeyOf, class Item>
using traits = owned_of<std::invoke_result_t<const KeyOf&, const Item&>>;

template <class KeyOf, class Item>
using key_type = typename traits<KeyOf, Item>::type;

/// The item's key as a value, or as a reference to one.
template <class KeyOf, class Item>
decltype(auto) key_in(const KeyOf& key_of, const Item& item) {
  if constexpr (traits<KeyOf, Item>::is_exact)
    return std::invoke(key_of, item);
  else
    return own(std::invoke(key_of, item));
}

/// Keys with their hashes, a few at a time. To hash a key that has just been copied would stall the processor.
template <class KeyAt>
class key_group {
public:
  static constexpr std::size_t most = 32;

  /// `key_at(place)` gives a key, or a reference to one.
  explicit key_group(KeyAt key_at) : key_at_{key_at} {}

  std::span<const std::size_t> load(std::size_t first, std::size_t end) {
    const std::size_t size = std::min(most, end - first);
    for (std::size_t i = 0; i < size; ++i) keys_[i].emplace(key_at_, first + i);
    for (std::size_t i = 0; i < size; ++i) hashes_[i] = keys::hash(keys_[i]->key);
    return {hashes_.data(), size};
  }
  decltype(auto) take(std::size_t i) { return std::forward<given>(keys_[i]->key); }

private:
  using given = std::invoke_result_t<KeyAt&, std::size_t>;

  struct holder {
    holder(KeyAt& key_at, std::size_t place) : key(key_at(place)) {}

    given key;
  };

  KeyAt key_at_;
  std::array<std::optional<holder>, most> keys_;
  std::array<std::size_t, most> hashes_{};
};

}  // namespace comm::detail::keys
