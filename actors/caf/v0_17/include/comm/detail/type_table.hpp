// The types that a worker can send and receive, on CAF 0.17.
#pragma once

// CAF's next header does not include what it needs.
#include <caf/detail/type_traits.hpp>
#include <caf/fwd.hpp>

#include <caf/make_type_erased_value.hpp>
#include <caf/type_id.hpp>
#include <deque>
#include <typeindex>
#include <unordered_map>

#include <comm/compat.hpp>
#include <comm/detail/codec.hpp>

namespace comm::detail {

namespace compat {

/// The values of a message.
using content = caf::type_erased_tuple;

/// For types that only CAF's own serializer classes can describe. They write libcomm's format.
void with_serializer(encoder& out, const std::function<caf::error(caf::serializer&)>& save);
void with_deserializer(decoder& in, const std::function<caf::error(caf::deserializer&)>& load);
[[noreturn]] void cannot_send(const std::type_info& type, const char* why);
void check(const caf::error& problem);
void save_error(encoder& out, const caf::error& value);
caf::error load_error(decoder& in);

inline constexpr std::size_t small_box_size = 64;
void* take_small_box();
void give_back_small_box(void* memory) noexcept;

/// Holds a value that has come from a peer.
template <class T>
struct small_box final : caf::detail::type_erased_value_impl<T> {
  static void* operator new(std::size_t /*size*/) { return take_small_box(); }
  static void operator delete(void* memory) noexcept { give_back_small_box(memory); }
};

template <class T>
using box = std::conditional_t<sizeof(small_box<T>) <= small_box_size && alignof(T) <= alignof(std::max_align_t),
                               small_box<T>, caf::detail::type_erased_value_impl<T>>;

/// What a type's `inspect` is called with.
template <bool Saving>
struct inspector {
  using result_type = caf::error;
  using is_saving = std::bool_constant<Saving>;
  using is_loading = std::bool_constant<!Saving>;
  static constexpr bool reads_state = Saving;
  static constexpr bool writes_state = !Saving;

  template <class... Fields>
  caf::error operator()(Fields&&... members) {
    (visit(members), ...);
    return {};
  }
  template <class Field>
  caf::error apply(Field& member) {
    return (*this)(member);
  }

  template <class Field>
  void visit(Field& member) {
    using type = std::remove_const_t<Field>;
    if constexpr (caf::meta::is_save_callback<type>::value || caf::meta::is_load_callback<type>::value) {
      if constexpr (caf::meta::is_save_callback<type>::value == Saving) check(member.fun());
    } else if constexpr (!caf::meta::is_annotation<type>::value) {
      if constexpr (Saving)
        coder.save_field(object, member);
      else
        coder.load(member);
    }
  }

  std::conditional_t<Saving, encoder, decoder>& coder;
  bytes_view object;
};

template <class T>
concept inspectable = requires(inspector<true> f, T value) {
  inspect(f, value);
};

template <class T>
consteval bool describes_itself() {
  return inspectable<T> || caf::detail::has_serialize<T>::value ||
         caf::detail::is_inspectable<caf::serializer, T>::value;
}

template <class T>
void save_object(encoder& out, const T& value) {
  auto& same = const_cast<T&>(value);  // `inspect` takes no constant, even to save
  if constexpr (std::is_same_v<T, caf::error>) {
    save_error(out, value);
  } else if constexpr (caf::allowed_unsafe_message_type<T>::value) {
    cannot_send(typeid(T), "it is for one process only");
  } else if constexpr (inspectable<T>) {
    inspector<true> f{out, {reinterpret_cast<const std::byte*>(&value), sizeof value}};
    check(inspect(f, same));
  } else if constexpr (!std::is_empty_v<T>) {
    with_serializer(out, [&](caf::serializer& sink) { return sink(same); });
  }
}

template <class T>
void load_object(decoder& in, T& value) {
  if constexpr (std::is_same_v<T, caf::error>) {
    value = load_error(in);
  } else if constexpr (caf::allowed_unsafe_message_type<T>::value) {
    cannot_send(typeid(T), "it is for one process only");
  } else if constexpr (inspectable<T>) {
    inspector<false> f{in, {}};
    check(inspect(f, value));
  } else if constexpr (!std::is_empty_v<T>) {
    with_deserializer(in, [&](caf::deserializer& source) { return source(value); });
  }
}

}  // namespace compat

struct type_entry {
  /// What ranks know the type by.
  std::string name;
  caf::rtti_pair key;
  /// Both are null for a type that only CAF has been told of.
  void (*save)(encoder&, const void*) = nullptr;
  caf::type_erased_value_ptr (*load)(decoder&) = nullptr;
};

using signature = std::vector<const type_entry*>;

/// Used on the loop only. Its calls throw `comm::error`.
class type_table {
public:
  explicit type_table(caf::actor_system& system);

  template <class T>
  void add(std::string name) {
    insert({std::move(name), caf::make_rtti_pair<T>(),
            [](encoder& out, const void* value) { out.save(*static_cast<const T*>(value)); },
            [](decoder& in) -> caf::type_erased_value_ptr {
              auto box = std::make_unique<compat::box<T>>();
              in.load(*static_cast<T*>(box->get_mutable()));
              return box;
            }});
  }

  template <class Block>
  void add_block() {
    [&]<caf::type_id_t... Ids>(std::integer_sequence<caf::type_id_t, Ids...>) {
      (this->add<typename caf::type_by_id<Block::begin + Ids>::type>(caf::type_name_by_id<Block::begin + Ids>::value),
       ...);
    }
    (std::make_integer_sequence<caf::type_id_t, Block::end - Block::begin>{});
  }

  /// Null if the name is unknown.
  const type_entry* find(const std::string& name);
  signature signature_of(const compat::content& values);
  [[nodiscard]] static bool has_signature(const compat::content& values, const signature& types) noexcept;

  static void save(encoder& out, const compat::content& values, const signature& types);
  caf::message load_message(decoder& in, const signature& types);
  caf::mailbox_element_ptr load_element(decoder& in, const signature& types);

  [[nodiscard]] caf::actor_system& system() const noexcept { return system_; }

private:
  const type_entry* insert(type_entry entry);
  const type_entry* entry_for(caf::rtti_pair key);
  caf::type_erased_value_ptr load_by_caf(decoder& in, const type_entry& type);

  caf::actor_system& system_;
  std::deque<type_entry> entries_;
  std::unordered_map<std::string, const type_entry*> by_name_;
  std::array<const type_entry*, caf::type_nrs> by_number_{};
  std::unordered_map<std::type_index, const type_entry*> by_type_;
};

}  // namespace comm::detail
