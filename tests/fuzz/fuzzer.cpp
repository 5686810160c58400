// comm-fuzz --target=NAME CORPUS-FOLDER [LIBFUZZER-ARG...]: adds the target's seeds to the folder, and fuzzes it.
// comm-fuzz --list
#define DOCTEST_CONFIG_IMPLEMENT  // the rig of the network tests refers to it
#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/target.hpp"

namespace {

using namespace comm::fuzz;

const target* chosen = nullptr;

void write_seeds(const std::filesystem::path& folder) {
  int number = 0;
  for (const bytes& seed : chosen->seeds())
    std::ofstream{folder / ("seed-" + std::to_string(++number)), std::ios::binary} << text_of(seed);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<std::string> words(*argv + 1, *argv + *argc);
  if (words == std::vector<std::string>{"--list"}) {
    for (const target* each : all_targets) std::cout << each->name << '\n';
    std::exit(0);
  }
  for (const target* each : all_targets)
    if (words.size() >= 2 && words[0] == "--target=" + std::string{each->name}) chosen = each;
  if (chosen == nullptr) {
    std::cerr << "Usage: comm-fuzz --list | --target=NAME CORPUS-FOLDER-OR-INPUT [LIBFUZZER-ARG...]\n";
    std::exit(2);
  }
  if (std::filesystem::is_directory(words[1])) write_seeds(words[1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run(std::as_bytes(std::span{data, size}));
  return 0;
}
