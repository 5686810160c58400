// What compiles as the data of an operation.
#include <doctest/doctest.h>

#include <algorithm>
#include <caf/span.hpp>
#include <complex>

#include <comm/team.hpp>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

template <class T>
constexpr std::array takers_of{requires(team world, T data){world.send(0, 0, data);
}
, requires(team world, T data) {
  world.recv(0, 0, data);
}
, requires(team world, T data) {
  world.put(region{}, 0, data);
}
, requires(team world, T data) {
  world.get(region{}, 0, data);
}
, requires(team world, T data) {
  world.expose(data);
}
, requires(team world, T data) {
  world.broadcast(data, 0);
}
, requires(team world, T data) {
  world.allgather(data, data);
}
, requires(T data) {
  buffer::copy_of(std::span{&data, 1});
}
|| requires(T data) {
  buffer::copy_of(data);
}
};  // namespace comm::test

template <class... Types>
constexpr bool are_data = (std::ranges::all_of(takers_of<Types>, std::identity{}) && ...);
template <class... Types>
constexpr bool are_refused = (std::ranges::none_of(takers_of<Types>, std::identity{}) && ...);

TEST_CASE("pointers, views and spans are no data, however they are wrapped") {
  static_assert(are_data<double, std::vector<int>, std::string, std::span<float>, std::optional<int>,
                         std::vector<std::array<double, 3>>, std::vector<std::complex<float>>, region>);
  static_assert(are_refused<const char*, std::vector<const char*>, std::array<int*, 2>, std::span<void*>>);
  static_assert(
      are_refused<std::vector<std::string_view>, std::vector<std::span<double>>, std::vector<caf::span<int>>>);
  static_assert(
      are_refused<std::optional<std::string_view>, std::vector<std::array<const char*, 2>>,
                  std::vector<std::variant<int, char*>>, std::reference_wrapper<int>, std::vector<int>::iterator>);

  const std::string root = SOURCE_DIR;
  const outcome result = run({COMPILER, "-std=c++20", "-fsyntax-only", "-I" + root + "/libcomm/include",
                              "-I" + root + "/actors/include", root + "/tests/collectives/misfits.cpp"},
                             {.deadline = std::chrono::seconds{240}});
  const auto lines_with = [&](std::string_view text) {
    return std::ranges::count_if(lines_of(result.err), [&](const std::string& line) { return contains(line, text); });
  };
  INFO(result.err);
  CHECK(lines_with("error: ") == 3);
  CHECK(lines_with("pointers, views and spans are no data") >= 3);
}

}  // namespace
}  // namespace comm::test
