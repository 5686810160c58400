// How `comm::mail` packs a burst of plain messages to one receiver, on CAF 0.17. See "Runs" in docs/architecture.md.
#pragma once

#include <array>
#include <atomic>
#include <caf/local_actor.hpp>
#include <caf/make_type_erased_value.hpp>
#include <caf/system_messages.hpp>
#include <cstring>
#include <span>
#include <vector>

namespace comm::detail::compat {

/// A value that a run can hold as its bytes.
template <class T>
concept packable = std::is_trivially_copyable_v<T> && std::is_default_constructible_v<T> && !std::is_pointer_v<T> &&
                   sizeof(T) <= 128 && alignof(T) <= alignof(std::max_align_t) && !std::is_same_v<T, caf::timeout_msg>;

struct field_type {
  caf::rtti_pair key;
  std::uint16_t size;
  std::uint16_t alignment;
  /// Its bytes are its encoding.
  bool is_raw;
  caf::type_erased_value_ptr (*box)(const void* value);
};

template <packable T>
inline constexpr field_type field_type_of{
    {caf::type_nr<T>::value, caf::type_nr<T>::value == 0 ? &typeid(T) : nullptr},
    sizeof(T),
    alignof(T),
    (std::is_arithmetic_v<T> && sizeof(T) <= 8 && !std::is_same_v<T, bool>) || std::is_same_v<T, caf::atom_value>,
    [](const void* value) { return caf::make_type_erased_value<T>(*static_cast<const T*>(value)); }};

/// The values of one message, laid out as in a struct.
struct record_type {
  static constexpr std::size_t most_fields = 6;

  constexpr void add(const field_type& field) noexcept {
    alignment = std::max(alignment, field.alignment);
    offsets[count] = round_up(used, field.alignment);
    used = offsets[count] + field.size;
    size = round_up(used, alignment);
    fields[count++] = &field;
    token = caf::add_to_type_token(token, field.key.first);
  }
  static constexpr std::uint16_t round_up(int value, int unit) noexcept {
    return static_cast<std::uint16_t>((value + unit - 1) / unit * unit);
  }

  std::array<const field_type*, most_fields> fields{};
  std::array<std::uint16_t, most_fields> offsets{};
  std::uint16_t count = 0;
  std::uint16_t used = 0;
  std::uint16_t size = 0;
  std::uint16_t alignment = 1;
  std::uint32_t token = caf::make_type_token<>();
};

template <class... Values>
concept packable_message = (packable<Values> && ...) && sizeof...(Values) != 0 &&
                           sizeof...(Values) <= record_type::most_fields;

template <class... Values>
inline constexpr record_type record_type_of = [] {
  record_type type;
  (type.add(field_type_of<Values>), ...);
  return type;
}();

/// What the running actor has lately sent to one receiver, and where its next message can go.
struct burst {
  caf::actor_control_block* receiver = nullptr;
  const record_type* type = nullptr;
  std::byte* next = nullptr;
  std::byte* end = nullptr;
  /// The run may grow only while this points to it, which means that no other mail has come behind it.
  const std::atomic<caf::mailbox_element*>* newest = nullptr;
  std::atomic<caf::mailbox_element*> run{nullptr};
};

struct burst_slots {
  static constexpr std::size_t count = 256;

  static std::size_t home_of(const caf::actor_control_block* receiver) noexcept {
    return reinterpret_cast<std::uintptr_t>(receiver) * 0x9e3779b97f4a7c15 >> 56;
  }

  caf::local_actor* sender = nullptr;
  std::array<burst, count> slots;
};

/// Set during an actor's turn on a loop.
extern constinit thread_local burst_slots* running_bursts;

/// The way for a message that no open run takes. False if it has not been sent, and is left to CAF.
bool send_record(caf::actor_control_block* to, const record_type& type, const std::byte* record);

template <class... Values>
[[gnu::always_inline]] inline bool send_packed(caf::local_actor& self, caf::actor_control_block* to,
                                               const Values&... values) {
  constexpr const record_type& type = record_type_of<Values...>;
  const auto write = [&](std::byte* record) {
    std::size_t field = 0;
    (std::memcpy(record + type.offsets[field++], std::addressof(values), sizeof(Values)), ...);
  };
  burst_slots* const bursts = running_bursts;
  if (bursts == nullptr || bursts->sender != &self) return false;
  burst& open = bursts->slots[burst_slots::home_of(to)];
  if (open.receiver == to && open.type == &type && open.next != open.end &&
      open.newest->load(std::memory_order_relaxed) == open.run.load(std::memory_order_relaxed)) {
    write(std::exchange(open.next, open.next + type.size));
    return true;
  }
  alignas(std::max_align_t) std::array<std::byte, type.size> record;
  write(record.data());
  return to != nullptr && send_record(to, type, record.data());
}

/// Single values of one type that lie side by side, and the mail that holds them.
struct waiting_values {
  void* first = nullptr;
  std::size_t count = 0;
  caf::mailbox_element_ptr mail;
  /// Someone else has the message too.
  bool is_shared = false;
  /// From `take_rest_of_run`: the running actor, if its further mail can be taken.
  caf::scheduled_actor* actor = nullptr;
};

/// In the handler for `value`: takes the rest of its run, which lies behind it.
waiting_values take_rest_of_run(const void* value) noexcept;
/// Takes the actor's next mail, if it is no request and has the type of that being handled.
waiting_values take_waiting(caf::scheduled_actor& actor) noexcept;

/// Calls `use` with `first`, which a handler has been given, and the values that wait right behind it.
template <class T, class Use>
void with_waiting_values(T& first, Use& use) {
  // All atoms are of one type in a message, so those that wait may be others.
  if constexpr (caf::is_atom_constant<T>::value) return static_cast<void>(use(std::span{std::addressof(first), 1}));
  // Enough to make up for the call, and few enough to keep the turn short.
  constexpr std::size_t enough = 128;
  const waiting_values run = take_rest_of_run(std::addressof(first));
  const std::span<T> own{std::addressof(first), run.count};
  waiting_values more = run.actor != nullptr && own.size() < enough ? take_waiting(*run.actor) : waiting_values{};
  if (more.count == 0) return static_cast<void>(use(own));
  std::vector<T> all{std::move_iterator{own.begin()}, std::move_iterator{own.end()}};
  for (; more.count != 0; more = all.size() < enough ? take_waiting(*run.actor) : waiting_values{}) {
    T* const values = static_cast<T*>(more.first);
    if (more.is_shared)
      all.push_back(*values);
    else
      all.insert(all.end(), std::move_iterator{values}, std::move_iterator{values + more.count});
  }
  use(std::span{all});
}

}  // namespace comm::detail::compat
