// The types that a worker can send and receive, on CAF 0.17.
#pragma once

// CAF's next header does not include what it needs.
#include <caf/deep_to_string.hpp>
#include <caf/detail/type_traits.hpp>
#include <caf/fwd.hpp>

#include <caf/make_type_erased_value.hpp>
#include <caf/type_id.hpp>
#include <deque>
#include <typeindex>
#include <unordered_map>

#include <comm/detail/bursts.hpp>
#include <comm/detail/inspectors.hpp>

namespace comm::detail {

namespace compat {

/// The values of a message.
using content = caf::type_erased_tuple;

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

}  // namespace compat

struct type_entry {
  /// What ranks know the type by.
  std::string name;
  caf::rtti_pair key;
  /// Both are null for a type that only CAF has been told of.
  void (*save)(encoder&, const void*) = nullptr;
  caf::type_erased_value_ptr (*load)(decoder&) = nullptr;
  /// Null also for CAF's types and libcomm's, which are the same in all programs.
  layout_source layout = nullptr;
  /// Both are null unless the type is `packable`. The second makes a value at `place`.
  const compat::field_type* field = nullptr;
  void (*load_at)(decoder&, void* place) = nullptr;
};

using signature = std::vector<const type_entry*>;

/// Used on the loop only. Its calls throw `comm::error`.
class type_table {
public:
  explicit type_table(caf::actor_system& system);

  template <class T>
  void add(std::string name, layout_source layout = nullptr) {
    type_entry entry{std::move(name), caf::make_rtti_pair<T>(),
                     [](encoder& out, const void* value) { out.save(*static_cast<const T*>(value)); },
                     [](decoder& in) -> caf::type_erased_value_ptr {
                       auto box = std::make_unique<compat::box<T>>();
                       in.load(*static_cast<T*>(box->get_mutable()));
                       return box;
                     },
                     layout};
    if constexpr (compat::packable<T>) {
      entry.field = &compat::field_type_of<T>;
      entry.load_at = [](decoder& in, void* place) { in.load(*::new (place) T()); };
    }
    insert(std::move(entry));
  }

  template <class Block>
  void add_block() {
    [&]<caf::type_id_t... Ids>(std::integer_sequence<caf::type_id_t, Ids...>) {
      (this->add_by_id<Block::begin + Ids>(), ...);
    }
    (std::make_integer_sequence<caf::type_id_t, Block::end - Block::begin>{});
  }

  /// Null if the name is unknown.
  const type_entry* find(const std::string& name);
  signature signature_of(const compat::content& values);
  [[nodiscard]] static bool has_signature(const compat::content& values, const signature& types) noexcept;

  static void save(encoder& out, const compat::content& values, const signature& types);
  /// Saves all the messages of a run. False if their types need CAF's serializer.
  static bool save_run(encoder& out, caf::mailbox_element& run, const signature& types);
  /// Null, with nothing read, unless a run can hold these types.
  static caf::mailbox_element_ptr load_run(decoder& in, const signature& types, std::size_t count);
  caf::message load_message(decoder& in, const signature& types);
  caf::mailbox_element_ptr load_element(decoder& in, const signature& types);

  [[nodiscard]] caf::actor_system& system() const noexcept { return system_; }

private:
  template <caf::type_id_t Id>
  void add_by_id() {
    using type = typename caf::type_by_id<Id>::type;
    if constexpr (codec::check_received<type>) add<type>(caf::type_name_by_id<Id>::value, layout_of<type>);
  }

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
