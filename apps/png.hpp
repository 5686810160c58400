// Pictures for the demos. Link the program to PNG::PNG.
#pragma once

#include <png.h>

#include <cstdint>
#include <vector>

#include "output_file.hpp"

namespace app {

struct rgb {
  std::uint8_t red = 0;
  std::uint8_t green = 0;
  std::uint8_t blue = 0;
};

/// Writes rows of `width` pixels, top first, as a PNG, and commits the file. The same pixels give the same bytes.
/// Throws `comm::error`.
inline void write_png(output_file& file, std::size_t width, std::span<const rgb> pixels) {
  if (width == 0 || pixels.size() % width != 0)
    throw comm::error{comm::errc::invalid_argument, "cannot make a PNG: the pixels do not fill whole rows"};
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(width);
  image.height = static_cast<png_uint_32>(pixels.size() / width);
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<std::byte> encoded(size);
  if (png_image_write_to_memory(&image, encoded.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    // libpng and zlib have no error code for lack of memory, and word it in several ways.
    if (std::string_view{image.message}.find("memory") != std::string_view::npos)
      throw comm::error{comm::errc::exhausted, "cannot make a PNG: out of memory"};
    throw comm::error{comm::errc::invalid_argument, std::string{"cannot make a PNG: "} + image.message};
  }
  file.write(std::span{encoded}.first(size));
  file.commit();
}

}  // namespace app
