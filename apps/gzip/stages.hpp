// The three stages of comm-gzip. Each block is deflated on its own, primed with the 32 KiB before it and ended on a
// byte boundary, so the results join into one stream that is nearly as small as gzip's.
#pragma once

#include <zlib.h>

#include <comm/pipeline.hpp>

#include "output_file.hpp"

namespace gzip {

constexpr std::size_t block_size = 256 << 10;
constexpr std::size_t history_size = 32 << 10;

struct plain_block {
  /// `history` bytes of the block before, then this one's.
  comm::buffer data;
  std::uint32_t history = 0;
  bool last = false;
};

struct packed_block {
  comm::buffer data;
  std::uint32_t plain_size = 0;
  std::uint32_t crc = 0;
  bool last = false;
};

template <class F>
auto inspect(F& f, plain_block& x) {
  return comm::fields(f, x, x.data, x.history, x.last);
}

template <class F>
auto inspect(F& f, packed_block& x) {
  return comm::fields(f, x, x.data, x.plain_size, x.crc, x.last);
}

[[noreturn]] inline void fail_to_read(const std::string& path) {
  const int number = errno;
  throw std::system_error{number, std::generic_category(), "cannot read " + (path == "-" ? "standard input" : path)};
}

class reader {
public:
  explicit reader(const std::string& path)
      : path_{path}, fd_{path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)} {
    if (fd_ < 0) fail_to_read(path_);
  }
  reader(const reader&) = delete;
  reader& operator=(const reader&) = delete;
  ~reader() { ::close(fd_); }

  std::optional<plain_block> operator()() {
    if (ended_) return std::nullopt;
    comm::buffer data{history_.size() + block_size};
    std::ranges::copy(history_.view(), data.writable().begin());
    const std::size_t size = history_.size() + fill(data.writable().subspan(history_.size()));
    ended_ = size < data.size();
    const plain_block block{data.slice(0, size), static_cast<std::uint32_t>(history_.size()), ended_};
    if (!ended_) history_ = data.slice(size - history_size, history_size);
    return block;
  }

private:
  std::size_t fill(std::span<std::byte> space) const {
    std::size_t filled = 0;
    while (filled < space.size()) {
      const ssize_t got = ::read(fd_, &space[filled], space.size() - filled);
      if (got == 0) break;
      if (got > 0) {
        filled += static_cast<std::size_t>(got);
      } else if (errno == EAGAIN) {
        pollfd input{fd_, POLLIN, 0};
        ::poll(&input, 1, -1);
      } else if (errno != EINTR) {
        fail_to_read(path_);
      }
    }
    return filled;
  }

  std::string path_;
  int fd_;
  comm::buffer history_;
  bool ended_ = false;
};

class compressor {
public:
  explicit compressor(int level) {
    const int result = deflateInit2(&zlib_, level, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
    if (result == Z_MEM_ERROR) throw std::bad_alloc{};
    require(result == Z_OK);
  }
  compressor(const compressor&) = delete;
  compressor& operator=(const compressor&) = delete;
  ~compressor() { deflateEnd(&zlib_); }

  packed_block operator()(const plain_block& block) {
    constexpr std::size_t room_for_flush = 16;
    const auto all = block.data.view<Bytef>();
    const auto plain = all.subspan(block.history);
    const auto size = static_cast<uInt>(plain.size());
    require(deflateReset(&zlib_) == Z_OK);
    if (block.history != 0) require(deflateSetDictionary(&zlib_, all.data(), block.history) == Z_OK);
    comm::buffer packed{deflateBound(&zlib_, size) + room_for_flush};
    zlib_.next_in = const_cast<Bytef*>(plain.data());
    zlib_.avail_in = size;
    zlib_.next_out = packed.writable<Bytef>().data();
    zlib_.avail_out = static_cast<uInt>(packed.size());
    const int result = deflate(&zlib_, block.last ? Z_FINISH : Z_SYNC_FLUSH);
    require(result == (block.last ? Z_STREAM_END : Z_OK) && zlib_.avail_out != 0);
    return {packed.slice(0, packed.size() - zlib_.avail_out), size,
            static_cast<std::uint32_t>(crc32(0, plain.data(), size)), block.last};
  }

private:
  void require(bool success) const {
    if (!success)
      throw std::runtime_error{std::string{"zlib: "} + (zlib_.msg != nullptr ? zlib_.msg : "cannot deflate")};
  }

  z_stream zlib_{};
};

class writer {
public:
  writer(const std::string& path, const std::string& input, bool force)
      : file_{path, {.extension = ".gz", .force = force, .input = examine(input)}} {}

  void operator()(const packed_block& block) {
    // Deflate, with no name and no time, from Unix.
    constexpr std::array<std::uint8_t, 10> header{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    if (!std::exchange(begun_, true)) file_.write(std::as_bytes(std::span{header}));
    file_.write(block.data.view());
    crc_ = static_cast<std::uint32_t>(crc32_combine(crc_, block.crc, block.plain_size));
    size_ += block.plain_size;
    whole_ = block.last;
  }

  void flush() {
    if (!whole_) throw std::runtime_error{"stopped before the end of the input"};
    static_assert(std::endian::native == std::endian::little);
    const std::array trailer{crc_, size_};
    file_.write(std::as_bytes(std::span{trailer}));
    file_.commit();
  }

private:
  static app::file_facts examine(const std::string& input) {
    auto facts = input == "-" ? app::file_facts::of(STDIN_FILENO) : app::file_facts::of(input);
    if (!facts) fail_to_read(input);
    return std::move(*facts);
  }

  app::output_file file_;
  std::uint32_t crc_ = 0;
  /// Modulo 4 GiB, as the format has it.
  std::uint32_t size_ = 0;
  bool begun_ = false;
  bool whole_ = false;
};

}  // namespace gzip
