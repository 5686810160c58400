// The reader of a TCP stream, against the plainest parser of the same format. Each step is one write: a 16-bit count
// of filler in units of 32 bytes, behind the rest of the step.
#include "tests/fuzz/target.hpp"
#include "transports/tcp/stream.hpp"

namespace comm::fuzz {
namespace {

constexpr std::size_t longest_stream = 3 * tcp::max_frame;
constexpr std::size_t filler_unit = 32;
constexpr unsigned length_bits = 26;

/// Holds all that has been written, and follows the reader through it.
struct checker final : driver_events {
  /// The next frame if it is whole; an empty one if the stream ends there.
  std::optional<bytes_view> next_frame() {
    byte_reader in{bytes_view{written}.subspan(position)};
    const auto word = in.get<tcp::frame_length>();
    const std::size_t length = word % (1U << length_bits);
    if (in.ok() && (length == 0 || length > tcp::max_frame)) return bytes_view{};
    in.get_raw(word >> length_bits);
    const bytes_view frame = in.get_raw(length);
    if (!in.ok()) return std::nullopt;
    position = written.size() - in.rest().size();
    return frame;
  }

  void on_frame(int /*peer*/, bytes_view frame) override {
    const auto expected = next_frame();
    COMM_ASSERT(expected && !frame.empty() && expected->size() == frame.size() &&
                std::memcmp(expected->data(), frame.data(), frame.size()) == 0);
  }
  int admit(worker_id /*id*/) override { return -1; }
  void on_descriptor(int /*peer*/, bytes_view /*frame*/, descriptor /*fd*/) override {}
  void on_drained(int /*peer*/) override {}
  void on_closed(int /*peer*/, status /*reason*/) override {}
  void on_transferred(std::uint64_t /*transfer*/, status /*outcome*/) override {}

  bytes written;
  std::size_t position = 0;
};

/// No part of it repeats soon, so that bytes in the wrong place show.
bytes_view filler(std::size_t size) {
  static const bytes all = [] {
    bytes made(filler_unit << 16);
    for (std::size_t i = 0; i < made.size(); ++i) made[i] = static_cast<std::byte>(i % 251);
    return made;
  }();
  return bytes_view{all}.first(size);
}

bool run(bytes_view input) {
  std::array<int, 2> ends{};
  COMM_ASSERT(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  const descriptor writing{ends[0]};
  const descriptor reading{ends[1]};
  static tcp::buffer_pool pool;
  tcp::frame_reader reader{reading.get(), pool, nullptr};
  checker stream;
  std::size_t sent = 0;
  for (const bytes_view step : steps_of(input)) {
    byte_reader in{step};
    const bytes_view tail = filler(filler_unit * in.get<std::uint16_t>());
    if (!reader.end().ok() || sent > longest_stream) break;
    stream.written.resize(sent + in.rest().size() + tail.size());
    copy_bytes(stream.written.data() + sent, in.rest().data(), in.rest().size());
    copy_bytes(stream.written.data() + sent + in.rest().size(), tail.data(), tail.size());
    while (sent < stream.written.size() && reader.end().ok()) {
      const auto taken = ::send(writing.get(), &stream.written[sent], stream.written.size() - sent, 0);
      COMM_ASSERT(taken > 0);
      sent += static_cast<std::size_t>(taken);
      while (reader.end().ok() && reader.read(0, stream) != 0) continue;
    }
  }
  const auto missed = stream.next_frame();
  COMM_ASSERT(missed ? missed->empty() && !reader.end().ok() : reader.end().ok());
  return reader.end().code() != errc::protocol_error;
}

std::vector<bytes> seeds() {
  const auto frame_of = [](std::size_t size) {
    return packed(static_cast<std::uint16_t>(size / filler_unit), static_cast<tcp::frame_length>(size));
  };
  const std::uint16_t bare = 0;
  return {script{bare, block("one"), block("two")}.then(bare, 5U | 2U << length_bits, "..fi").then(bare, "ve!", 0U),
          script{frame_of(tcp::buffer_pool::window - filler_unit)}.then(frame_of(tcp::max_frame)).then(frame_of(64)),
          script{bare, std::uint16_t{64}}.then(std::uint16_t{2}, bare).then(frame_of(std::size_t{200} << 10))};
}

}  // namespace

const target stream_target{"stream", run, seeds};

}  // namespace comm::fuzz
