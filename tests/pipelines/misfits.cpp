// Must not compile.
#include <comm/pipeline.hpp>

struct undescribed {
  std::string text;
};

struct named {
  int number;
  std::string_view name;

  bool operator==(const named&) const = default;
};

template <>
struct std::hash<named> {
  std::size_t operator()(const named& key) const { return std::hash<std::string_view>{}(key.name); }
};

struct ticking_map {
  int operator()(int) const;
  void tick(auto&) const;
};

struct map_with_other_flush {
  int operator()(int) const;
  void flush(comm::emitter<double>&) const;
};

class sink_with_private_flush {
  void flush();

public:
  void operator()(int) const;
};

void misfits() {
  const auto numbers = comm::source("numbers", [] { return std::optional{1}; });
  const auto words = comm::source("words", [] { return std::optional<std::string>{}; });
  static_cast<void>(numbers.map("length", [](const std::string& word) { return word.size(); }));
  static_cast<void>(words.sink("add", [](int) {}));
  static_cast<void>(numbers.merge(words));
  static_cast<void>(numbers.fold("wrap", undescribed{}, [](undescribed&, int) {}));
  static_cast<void>(numbers.fold("copy", 0, [](int sum, int next) { sum += next; }));
  static_cast<void>(numbers.timed("time", [](int number) { return number; }));
  static_cast<void>(numbers.reduce("sum", std::identity{}, std::identity{}, [](int) { return 0; }));
  static_cast<void>(numbers.write("write", "file"));
  static_cast<void>(words.by_key([](const std::string& word) { return named{1, word}; }));
  static_cast<void>(words.map("view", [](const std::string& word) { return std::string_view{word}; }));
  static_cast<void>(numbers.map("tick", ticking_map{}));
  static_cast<void>(numbers.map("flush", map_with_other_flush{}));
  static_cast<void>(numbers.sink("hide", sink_with_private_flush{}));
  static_cast<void>(numbers.flat_map<int>("stop", [](int, comm::emitter<int>&) { return comm::flow::stop; }));
}
