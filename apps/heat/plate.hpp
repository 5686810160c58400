// The physics of comm-heat: a square plate whose edge is held at 0.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

namespace heat {

/// Consecutive rows of the plate. Rows 0 and `rows() + 1` are ghosts: the neighbours' nearest rows, or the edge.
class strip {
public:
  /// Starts with a warm middle and a ripple on it, whose decay is known exactly.
  strip(std::size_t size, std::size_t first_row, std::size_t rows)
      : size_{size}, rows_{rows}, now_((rows + 2) * size), next_{now_} {
    const auto wave = [size](double number, std::size_t cell) {
      return std::sin(number * std::numbers::pi * static_cast<double>(cell + 1) / static_cast<double>(size + 1));
    };
    for (std::size_t y = first_row; y < first_row + rows; ++y)
      for (std::size_t x = 0; x < size; ++x)
        row(y - first_row + 1)[x] = wave(1, x) * wave(1, y) * (1 + 0.5 * wave(9, x) * wave(6, y));
  }

  [[nodiscard]] std::size_t rows() const { return rows_; }
  std::span<double> row(std::size_t y) { return std::span{now_}.subspan(y * size_, size_); }
  std::span<double> cells() { return std::span{now_}.subspan(size_, rows_ * size_); }

  /// One explicit step, with a diffusivity of 0.2 cells squared a step.
  void diffuse() {
    for (std::size_t y = 1; y <= rows_; ++y) {
      const double* const old = row(y).data();
      const double* const above = old - size_;
      const double* const below = old + size_;
      for (std::size_t x = 0; x < size_; ++x) {
        const double around = above[x] + below[x] + (x > 0 ? old[x - 1] : 0) + (x + 1 < size_ ? old[x + 1] : 0);
        next_[y * size_ + x] = old[x] + 0.2 * (around - 4 * old[x]);
      }
    }
    now_.swap(next_);
  }

  double hottest() { return std::ranges::max(cells()); }

private:
  std::size_t size_;
  std::size_t rows_;
  std::vector<double> now_;
  std::vector<double> next_;
};

}  // namespace heat
