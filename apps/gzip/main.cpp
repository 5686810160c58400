// comm-gzip: rank 0 reads and writes, and the other ranks compress.
#include "command_line.hpp"
#include "gzip/stages.hpp"

int main(int argc, char** argv) {
  std::string input;
  std::string output;
  int level = 6;
  bool force = false;
  bool table = false;
  CLI::App program{"Compresses a file in the gzip format, on all ranks but the first.", "comm-gzip"};
  program.add_option("INPUT", input, "A file, or - for standard input")->required();
  program.add_option("OUTPUT", output, "A file, or - for standard output")->required();
  program.add_option("--level", level, "1 is the fastest and 9 the smallest")
      ->check(CLI::Range(1, 9))
      ->capture_default_str();
  program.add_flag("-f,--force", force, "Replace OUTPUT even if it is the input, or does not end in .gz");
  program.add_flag("--table", table, "Print each stage's figures at the end");
  app::parse(program, argc, argv);

  const auto plan = comm::source("read", comm::factory{[=] { return gzip::reader{input}; }})
                        .map("compress", comm::factory{[=] { return gzip::compressor{level}; }},
                             {.ranks = comm::rest, .window = 4, .order = comm::keep_order})
                        .sink("write", comm::factory{[=] {
                                return gzip::writer{output, input, force};
                              }});
  return comm::run(argc, argv, plan.with({.table = table}));
}
