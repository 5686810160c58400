#pragma once

#include <array>
#include <cstdint>

#include <comm/settings.hpp>

#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// Finds the fastest way for large data within a host by trying them. The winner depends on the size, on where the
/// two cores are and on what the sender is doing, so each range of sizes runs its own contest, and repeats it.
///
/// A method also decides in whose cache the data ends up, and so how fast the application then reads and rewrites it.
/// So a transfer is charged with the whole time since the one before it, as far as it can be to blame for that.
class method_chooser {
public:
  bulk_method pick(std::size_t size) noexcept;
  /// `took` is the time for which this transfer was what the endpoint waited for.
  void record(bulk_method method, std::size_t size, duration took, time_point end) noexcept;

private:
  static constexpr std::array methods{bulk_method::read, bulk_method::split, bulk_method::copy};

  struct contest {
    /// The method on trial; past the last while the winner reigns.
    std::size_t trial = 0;
    std::size_t winner = 0;
    /// Of the present trial or reign.
    std::size_t transfers = 0;
    std::size_t reign = 4;
    time_point last_end{};
    double bytes = 0;
    double nanoseconds = 0;
    std::array<double, methods.size()> speed{};

    [[nodiscard]] bulk_method current() const noexcept { return methods[trial < methods.size() ? trial : winner]; }
    void advance() noexcept;
  };

  contest& contest_for(std::size_t size) noexcept;

  std::array<contest, 10> contests_{};
};

}  // namespace comm::detail
