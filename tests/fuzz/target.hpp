// A fuzz target, and the form of its input: steps with a mark between them, so that a mutation leaves the others whole.
#pragma once

#include <algorithm>
#include <array>

#include <comm/detail/bytes.hpp>

#include "libcomm/log.hpp"

namespace comm::fuzz {

using namespace comm::detail;

struct target {
  std::string_view name;
  /// Says whether the library accepted the input. A fault aborts.
  bool (*run)(bytes_view input);
  /// What a sound peer might send: `run` accepts each.
  std::vector<bytes> (*seeds)();
};

extern const target address_target, codec_target, frames_target, handshake_target, launcher_target, settings_target,
    shm_target, stream_target, tcp_target;

inline constexpr std::array all_targets{&address_target,   &codec_target,    &frames_target,
                                        &handshake_target, &launcher_target, &settings_target,
                                        &shm_target,       &stream_target,   &tcp_target};

inline constexpr std::string_view step_mark = "\xa5|\x5a|";

/// There is always a first one.
inline std::vector<bytes_view> steps_of(bytes_view input) {
  const std::string_view text{reinterpret_cast<const char*>(input.data()), input.size()};
  std::vector<bytes_view> steps;
  for (std::size_t start = 0; start <= text.size(); start += steps.back().size() + step_mark.size())
    steps.push_back(input.subspan(start, std::min(text.find(step_mark, start), text.size()) - start));
  return steps;
}

/// The bytes of values, texts and ranges of bytes, one after the other.
template <class... Parts>
bytes packed(const Parts&... parts) {
  byte_writer out;
  [[maybe_unused]] const auto put = [&out]<class Part>(const Part& part) {
    if constexpr (std::is_convertible_v<const Part&, std::string_view>)
      out.put_raw(bytes_of_text(part));
    else if constexpr (std::is_convertible_v<const Part&, bytes_view>)
      out.put_raw(part);
    else
      out.put(part);
  };
  (put(parts), ...);
  return out.take();
}

/// As `byte_writer::put_block` writes it.
template <class Data>
bytes block(const Data& data) {
  const bytes raw = packed(data);
  return packed(static_cast<std::uint32_t>(raw.size()), raw);
}

/// Builds an input.
class script {
public:
  template <class... Parts>
  explicit script(const Parts&... first_step) : input_{packed(first_step...)} {}

  template <class... Parts>
  script& then(const Parts&... parts) {
    const bytes step = packed(step_mark, parts...);
    input_.insert(input_.end(), step.begin(), step.end());
    return *this;
  }

  operator bytes() const { return input_; }

private:
  bytes input_;
};

/// Takes one byte as a choice among the values of an enumeration that ends in `count`.
template <class Choice>
Choice choose(byte_reader& in) {
  return static_cast<Choice>(in.get<std::uint8_t>() % static_cast<std::uint8_t>(Choice::count));
}

/// A sound message with the bits of `flips` turned, and as long as the longer of the two. No flips leave it sound,
/// so that an input can get past whatever it cannot guess.
inline bytes garbled(bytes_view sound, bytes_view flips) {
  bytes result{sound.begin(), sound.end()};
  result.resize(std::max(sound.size(), flips.size()));
  for (std::size_t i = 0; i < flips.size(); ++i) result[i] ^= flips[i];
  return result;
}

}  // namespace comm::fuzz
