// What the compiler says of the types in misfits.cpp.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

TEST_CASE("a type that cannot travel gives one error, which names the type and says what to do") {
  const outcome result = run(lines_of(read_file(MISFIT_COMMAND)), {.deadline = std::chrono::seconds{240}});
  INFO(result.err);
  const auto lines = lines_of(result.err);
  const auto errors_with = [&](std::string_view text) {
    return std::ranges::count_if(lines,
                                 [&](const auto& line) { return contains(line, "error: ") && contains(line, text); });
  };
  CHECK(errors_with("a pointer cannot travel") == 3);
  CHECK(errors_with("a view or a span cannot travel") == 4);
  CHECK(errors_with("their type needs an inspect") == 2);
  CHECK(errors_with("needs a default constructor") == 2);
  CHECK(errors_with("must be copyable") == 1);
  CHECK(errors_with("") == 12);
  CHECK(lines.size() < 12 * 25);
  for (const char* type : {"undescribed,", "undescribed_member,", "always_named,", "named_element,", "uncopyable,"})
    CHECK_MESSAGE(contains(result.err, std::string{"cannot_travel<"} + type), type);
}

}  // namespace
}  // namespace comm::test
