// libcomm's encoding of message values. Numbers go bit for bit and arrays of them in one piece. A large array stays
// where it is, as an attachment, and takes the bulk path into the container that it ends up in.
#pragma once

#include <caf/actor.hpp>
#include <caf/actor_addr.hpp>
#include <caf/actor_cast.hpp>
#include <caf/error.hpp>
#include <caf/message.hpp>

#include <comm/detail/bytes.hpp>
#include <comm/detail/value_kinds.hpp>
#include <comm/status.hpp>

namespace comm::detail {

class type_table;
class encoder;
class decoder;

/// An attachment at the receiver. The index of its type is on the wire.
using attachment_holder =
    std::variant<buffer, std::string, std::vector<char>, std::vector<std::byte>, std::vector<std::int8_t>,
                 std::vector<std::uint8_t>, std::vector<std::int16_t>, std::vector<std::uint16_t>,
                 std::vector<std::int32_t>, std::vector<std::uint32_t>, std::vector<std::int64_t>,
                 std::vector<std::uint64_t>, std::vector<float>, std::vector<double>>;

struct attachment {
  bytes_view data;
  /// Empty if the data lies in the message.
  buffer owner;
  std::uint8_t holder = 0;
};

/// An actor anywhere: its worker, and its id there. Zeros stand for none.
struct actor_name {
  std::uint64_t worker = 0;
  std::uint64_t id = 0;
};

/// What the codec needs of its worker.
class codec_context {
public:
  virtual actor_name name_of(const caf::weak_actor_ptr& handle) = 0;
  virtual caf::strong_actor_ptr handle_of(actor_name name) = 0;
  /// For the handle of a key. By default it throws.
  virtual caf::strong_actor_ptr handle_at(std::string_view address);
  virtual type_table& types() = 0;

protected:
  ~codec_context() = default;
};

namespace compat {

/// Whether the values that pass through CAF's virtual serializers have tags. CAF's own types are the same in all
/// programs, and need none.
enum class tagging { off, on };

/// Values that describe themselves with `inspect`, and CAF's own.
template <class T>
void save_object(encoder& out, const T& value);
template <class T>
void load_object(decoder& in, T& value);

}  // namespace compat

namespace codec {

inline constexpr int deepest_nesting = 200;
inline constexpr std::uint32_t attached = 0xffffffff;

/// 0 if the variant has no such alternative.
template <class T, class Variant, std::size_t Index = 0>
consteval std::uint8_t index_in() {
  if constexpr (Index == std::variant_size_v<Variant>)
    return 0;
  else if constexpr (std::is_same_v<T, std::variant_alternative_t<Index, Variant>>)
    return Index;
  else
    return index_in<T, Variant, Index + 1>();
}

template <class T>
consteval std::uint8_t holder_index() {
  return index_in<T, attachment_holder>();
}

[[noreturn]] void damaged(const char* how);
[[noreturn]] void other_layout(std::string_view type, const std::string& difference);

class nesting {
public:
  explicit nesting(int& depth) : depth_{depth} {
    if (depth_ >= deepest_nesting) damaged("is nested more than 200 deep");
    ++depth_;
  }
  nesting(const nesting&) = delete;
  nesting& operator=(const nesting&) = delete;
  ~nesting() { --depth_; }

private:
  int& depth_;
};

}  // namespace codec

/// Its calls throw `comm::error`.
class encoder {
public:
  /// For `attach_from`: not even a shared buffer is attached.
  static constexpr std::size_t no_attachments = 0;

  encoder(codec_context& home, std::size_t attach_from) : context{home}, attach_from_{attach_from} {}

  template <class T>
  void save(const T& value) {
    if constexpr (codec::raw<T> || std::is_same_v<T, bool>) {
      out.put(value);
    } else if constexpr (codec::number_array<T>) {
      save_array(std::as_bytes(std::span{value}), nullptr, codec::holder_index<T>());
    } else if constexpr (std::is_same_v<T, buffer>) {
      save_array(value.view(), &value, 0);
    } else if constexpr (codec::handle<T>) {
      save_handle(caf::actor_cast<caf::weak_actor_ptr>(value));
    } else if constexpr (std::is_same_v<T, caf::message>) {
      save_message(value);
    } else if constexpr (codec::tuple_like<T>) {
      std::apply([&](const auto&... each) { (save(each), ...); }, value);
    } else if constexpr (codec::is_a<T, std::optional>) {
      save(value.has_value());
      if (value) save(*value);
    } else if constexpr (codec::is_a<T, std::variant>) {
      out.put(static_cast<std::uint8_t>(value.index()));
      std::visit([&](const auto& held) { save(held); }, value);
    } else if constexpr (codec::fixed_range<T>) {
      for (const auto& each : value) save(each);
    } else if constexpr (codec::sequence<T>) {
      save_sequence(value);
    } else {
      const codec::nesting level{depth};
      compat::save_object(*this, value);
    }
  }

  /// `inspect` may pass temporaries, which cannot be attached; a member lies within its object.
  template <class T>
  void save_field(bytes_view object, const T& field) {
    const auto* start = reinterpret_cast<const std::byte*>(&field);
    const bool is_member = std::less_equal{}(object.data(), start) && std::less{}(start, object.data() + object.size());
    const bool outer = std::exchange(lasting_, lasting_ && is_member);
    save(field);
    lasting_ = outer;
  }

  void clear() noexcept {
    out.clear();
    attachments.clear();
    handles.clear();
    lasting_ = true;
  }

  codec_context& context;
  byte_writer out;
  std::vector<attachment> attachments;
  /// The living actors that it has named. The sender holds them until the receiver has its own references.
  std::vector<caf::strong_actor_ptr> handles;
  int depth = 0;

private:
  template <class T>
  void save_sequence(const T& items) {
    const codec::nesting level{depth};
    out.put<std::uint64_t>(std::size(items));
    for (const typename T::value_type& each : items) {
      // Every element takes a byte, so that a count can be checked against the bytes that are there.
      const std::size_t before = out.view().size();
      save(each);
      if (out.view().size() == before) out.put(std::byte{});
    }
  }
  void save_array(bytes_view data, const buffer* owner, std::uint8_t holder);
  void save_handle(const caf::weak_actor_ptr& handle);
  void save_message(const caf::message& value);

  std::size_t attach_from_;
  /// The value being saved lives as long as the message.
  bool lasting_ = true;
};

/// Reads what a peer wrote, and checks it. Its calls throw `comm::error`.
class decoder {
public:
  decoder(codec_context& home, bytes_view body, std::span<attachment_holder> attached)
      : context{home}, in{body}, attachments_{attached} {}

  template <class T>
  void load(T& value) {
    if constexpr (codec::raw<T>) {
      value = in.get<T>();
    } else if constexpr (std::is_same_v<T, bool>) {
      value = in.get<std::uint8_t>() != 0;
    } else if constexpr (codec::number_array<T> || std::is_same_v<T, buffer>) {
      load_array(value);
    } else if constexpr (codec::handle<T>) {
      value = caf::actor_cast<T>(load_handle());
    } else if constexpr (std::is_same_v<T, caf::message>) {
      value = load_message();
    } else if constexpr (codec::tuple_like<T>) {
      std::apply([&](auto&... each) { (load(each), ...); }, value);
    } else if constexpr (codec::is_a<T, std::optional>) {
      value.reset();
      if (in.get<std::uint8_t>() != 0) load(value.emplace());
    } else if constexpr (codec::is_a<T, std::variant>) {
      load_alternative<0>(value, in.get<std::uint8_t>());
    } else if constexpr (codec::fixed_range<T>) {
      for (auto& each : value) load(each);
    } else if constexpr (codec::sequence<T>) {
      load_sequence(value);
    } else {
      const codec::nesting level{depth};
      compat::load_object(*this, value);
    }
  }

  /// Throws unless all was there, and all has been used.
  void finish() const {
    if (!in.ok() || !in.rest().empty() || !attachments_.empty()) codec::damaged("has another layout here");
  }

  codec_context& context;
  byte_reader in;
  int depth = 0;

private:
  template <class T>
  void load_array(T& value) {
    bytes_view data;
    if (const auto size = in.get<std::uint32_t>(); size != codec::attached) {
      data = in.get_raw(size);
    } else {
      attachment_holder& holder = next_attachment();
      if (auto* same = std::get_if<codec::holder_index<T>()>(&holder); same != nullptr) {
        if constexpr (std::is_same_v<T, std::remove_pointer_t<decltype(same)>>) {
          value = std::move(*same);
          return;
        }
      }
      data = bytes_in(holder);
    }
    if constexpr (std::is_same_v<T, buffer>) {
      value = buffer::copy_of(data);
    } else {
      if (data.size() % sizeof(value[0]) != 0) codec::damaged("has an array with a broken element");
      value.resize(data.size() / sizeof(value[0]));
      copy_bytes(reinterpret_cast<std::byte*>(value.data()), data.data(), data.size());
    }
  }

  template <class T>
  void load_sequence(T& items) {
    const codec::nesting level{depth};  // a type can be a sequence of itself
    const auto count = in.get<std::uint64_t>();
    if (count > in.rest().size()) codec::damaged("has more elements than bytes");
    items.clear();
    for (std::uint64_t i = 0; i < count && in.ok(); ++i) {
      typename codec::loadable<typename T::value_type>::type each{};
      const std::size_t before = in.rest().size();
      load(each);
      if (in.rest().size() == before) in.get<std::byte>();
      items.insert(items.end(), std::move(each));
    }
  }

  template <std::size_t Index, class T>
  void load_alternative(T& value, std::size_t index) {
    if constexpr (Index == std::variant_size_v<T>)
      codec::damaged("has a variant with no such alternative");
    else if (index == Index)
      load(value.template emplace<Index>());
    else
      load_alternative<Index + 1>(value, index);
  }

  attachment_holder& next_attachment();
  static bytes_view bytes_in(const attachment_holder& holder);
  caf::strong_actor_ptr load_handle();
  caf::message load_message();

  std::span<attachment_holder> attachments_;
};

/// Throws `comm::error` unless there is such a holder, and `size` bytes are whole elements of it.
void check_holder(std::size_t index, std::size_t size);
/// Uninitialised where the type allows. Throws `comm::error`.
attachment_holder make_holder(std::size_t index, std::size_t size);
std::span<std::byte> memory_of(attachment_holder& holder);

}  // namespace comm::detail
