// The types that a worker can send and receive, on CAF 1.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include <comm/detail/describer.hpp>

namespace comm::detail {

namespace compat {

/// The values of a message.
using content = caf::message;

}  // namespace compat

struct type_entry {
  /// What ranks know the type by.
  std::string name;
  caf::type_id_t id = caf::invalid_type_id;
  /// Both are null for a type that only CAF has been told of.
  void (*save)(encoder&, const void*) = nullptr;
  void (*load)(decoder&, void*) = nullptr;
  /// Null also for CAF's types and libcomm's, which are the same in all programs.
  layout_source layout = nullptr;
};

using signature = std::vector<const type_entry*>;

/// Used on the loop only. Its calls throw `comm::error`.
class type_table {
public:
  explicit type_table(caf::actor_system& system);

  template <class T>
  void add(std::string_view name, layout_source layout = nullptr) {
    insert({std::string{name}, caf::type_id_v<T>,
            [](encoder& out, const void* value) { out.save(*static_cast<const T*>(value)); },
            [](decoder& in, void* value) { in.load(*static_cast<T*>(value)); }, layout});
  }

  template <class Block>
  void add_block() {
    compat::for_each_type<Block>([this]<class T>(std::type_identity<T>, std::string_view name) {
      if constexpr (codec::check_received<T>) add<T>(name, layout_of<T>);
    });
  }

  /// Null if the name is unknown.
  const type_entry* find(const std::string& name);
  const type_entry& entry_for(caf::type_id_t id);
  signature signature_of(const compat::content& values);
  [[nodiscard]] static bool has_signature(const compat::content& values, const signature& types) noexcept;

  static void save(encoder& out, const compat::content& values, const signature& types);
  /// On CAF 1 an element holds one message, so these two refuse all runs.
  static bool save_run(encoder& /*out*/, caf::mailbox_element& /*run*/, const signature& /*types*/) { return false; }
  static caf::mailbox_element_ptr load_run(decoder& /*in*/, const signature& /*types*/, std::size_t /*count*/) {
    return nullptr;
  }
  caf::message load_message(decoder& in, const signature& types);
  caf::mailbox_element_ptr load_element(decoder& in, const signature& types);

  [[nodiscard]] caf::actor_system& system() const noexcept { return system_; }

private:
  const type_entry* insert(type_entry entry);
  caf::type_id_list ids_of(const signature& types);

  caf::actor_system& system_;
  std::deque<type_entry> entries_;
  std::unordered_map<std::string, const type_entry*> by_name_;
  std::unordered_map<caf::type_id_t, const type_entry*> by_id_;
  /// CAF takes a lock of the whole process to find one of these, and keeps each for ever.
  std::map<signature, caf::type_id_list> id_lists_;
  std::size_t listed_ids_ = 0;
};

}  // namespace comm::detail
