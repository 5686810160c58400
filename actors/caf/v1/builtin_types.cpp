#include <caf/init_global_meta_objects.hpp>
#include <mutex>

#include "actors/caf/own_messages.hpp"

namespace comm::detail {
namespace {

template <class T, class... Listed>
constexpr bool is_one_of = (std::is_same_v<T, Listed> || ...);

/// The core types that the codec takes. The others are rare in mail, and go through CAF's virtual inspectors.
template <class T>
concept is_common = (caf::detail::is_complete<T> && std::is_empty_v<T>) || codec::raw<T> || codec::number_array<T> ||
                    codec::handle<T> ||
                    is_one_of<T, bool, caf::message, caf::error, caf::exit_msg, caf::down_msg, caf::cow_string,
                              std::vector<caf::actor>>;

/// CAF prints only the name of a local type, which would hide the cause in a `failed` that no handler takes.
template <class T>
void announce_with_text(std::string_view name) {
  auto meta = caf::detail::make_meta_object<T>(name);
  if constexpr (caf::is_allowed_unsafe_message_type_v<T> && requires(const T& message) { comm::to_string(message); })
    meta.stringify = [](std::string& text, const void* message) {
      text += comm::to_string(*static_cast<const T*>(message));
    };
  compat::announce(caf::type_id_v<T>, meta);
}

}  // namespace

void compat::announce(caf::type_id_t id, const caf::detail::meta_object& meta) {
  // CAF's table has no lock, and workers may be started on several threads at once.
  static std::mutex table_mutex;
  const std::lock_guard lock{table_mutex};
  caf::detail::set_global_meta_objects(id, {&meta, 1});
}

void compat::announce_own_types() {
  static std::once_flag once;
  std::call_once(once, [] {
    caf::core::init_global_meta_objects();
    for_each_own_message([]<class Entry>(Entry /*entry*/) { announce_with_text<typename Entry::type>(Entry::name); });
  });
}

type_table::type_table(caf::actor_system& system) : system_{system} {
  compat::for_each_type<caf::id_block::core_module>([this]<class T>(std::type_identity<T>, std::string_view name) {
    if constexpr (is_common<T>) add<T>(name);
  });
  add_own_messages(*this);
}

}  // namespace comm::detail
