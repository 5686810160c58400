// Must not compile.
#include <comm/pipeline.hpp>

struct undescribed {
  std::string text;
};

void misfits() {
  const auto numbers = comm::source("numbers", [] { return std::optional{1}; });
  const auto words = comm::source("words", [] { return std::optional<std::string>{}; });
  static_cast<void>(numbers.map("length", [](const std::string& word) { return word.size(); }));
  static_cast<void>(words.sink("add", [](int) {}));
  static_cast<void>(numbers.merge(words));
  static_cast<void>(numbers.map("wrap", [](int) { return undescribed{}; }));
}
