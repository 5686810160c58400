// Values that pass through CAF's virtual serializers, one number or string at a time. No layout can be made of code
// that shows no types, so each value has a tag for its type, which the receiver checks.
#pragma once

#include "actors/caf/compat.hpp"

namespace comm::detail::compat {

/// Finds the handles among the numbers. CAF writes one as the actor's id and a further 64-bit word, and then as the
/// process id and the 20 bytes of its node.
class handle_spotter {
public:
  /// Gives the actor after the last byte of its handle.
  template <class T>
  std::optional<actor_name> see(const T& value) {
    if constexpr (std::is_same_v<T, std::uint8_t>) return see_byte(value);
    if constexpr (std::is_same_v<T, std::uint64_t>) words_ = {words_[1], value};
    if constexpr (std::is_same_v<T, std::uint32_t>) process_ = value;
    filled_ = std::is_same_v<T, std::uint32_t> ? 0 : host_.size();
    return std::nullopt;
  }

private:
  std::optional<actor_name> see_byte(std::uint8_t value);

  std::array<std::uint64_t, 2> words_{};
  std::uint32_t process_ = 0;
  caf::node_id::default_data::host_id_type host_{};
  std::size_t filled_ = host_.size();
};

using tagged_types =
    std::variant<bool, std::byte, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                 std::int64_t, std::uint64_t, float, double, long double, std::string, std::u16string, std::u32string>;

template <class T>
inline constexpr std::uint8_t tag_of = codec::index_in<T, tagged_types>();

class tagged_writer {
public:
  tagged_writer(encoder& out, tagging tags) : out_{out}, tags_{tags} {}

  template <class T>
  void put(const T& value) {
    if (tags_ == tagging::on) out_.out.put(tag_of<T>);
    out_.save_field({}, value);
    if (const auto actor = handles_.see(value)) hold(*actor);
  }

private:
  void hold(actor_name actor);

  encoder& out_;
  tagging tags_;
  handle_spotter handles_;
};

class tagged_reader {
public:
  /// `type` names the whole in errors.
  tagged_reader(decoder& in, tagging tags, std::string_view type) : in_{in}, tags_{tags}, type_{type} {}

  template <class T>
  void get(T& value) {
    if (tags_ == tagging::on)
      if (const auto tag = in_.in.get<std::uint8_t>(); tag != tag_of<T>) refuse(tag, tag_of<T>);
    in_.load(value);
    if (!in_.in.ok()) codec::damaged("is cut short");
    ++count_;
    if (const auto actor = handles_.see(value)) make_known(*actor);
  }

private:
  [[noreturn]] void refuse(std::uint8_t sent, std::uint8_t expected) const;
  void make_known(actor_name actor) const;

  decoder& in_;
  tagging tags_;
  std::string_view type_;
  std::size_t count_ = 0;
  handle_spotter handles_;
};

}  // namespace comm::detail::compat
