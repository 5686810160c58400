// The demos that read, with files as people have them.
#include <doctest/doctest.h>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

struct sample {
  std::string name;
  std::string text;
  std::string answers;
  std::string counts;
};

const sample plain{"plain", "set a 1\nget a\n", "OK\n1\n", "2 a\n1 1\n1 get\n1 set\n"};

/// Runs a script in which `job` starts a demo on three ranks, and "$1" is the file.
std::string output_of(const std::string& script, const std::string& file) {
  const outcome result = run({"bash", "-o", "pipefail", "-c",
                              R"(job() { "$0/comm-run" -n 3 "$0/comm-$1" "${@:2}"; }; )" + script, COMM_BIN_DIR, file});
  INFO(script, ": ", result.err);
  CHECK(result.status == 0);
  CHECK(result.err.empty());
  return result.out;
}

void check_file(const sample& each) {
  const scratch_directory folder;
  const std::string file = folder.write(each.name, each.text);
  CAPTURE(each.name);
  CHECK((output_of(R"(job wordcount "$1")", file) == each.counts));
  CHECK((output_of(R"(job kv <"$1")", file) == each.answers));
  output_of(R"(job gzip --level 1 "$1" "$1.gz" && gzip -dc "$1.gz" | cmp - "$1")", file);
}

TEST_CASE("the demos take any line ending, a byte-order mark, an empty file, any bytes and any name") {
  const auto like_plain = [](const std::string& name, const std::string& text) {
    return sample{name, text, plain.answers, plain.counts};
  };
  using namespace std::string_literals;
  for (const sample& each : {
           plain,
           like_plain("crlf", "set a 1\r\nget a\r\n"),
           like_plain("cr", "set a 1\rget a\r"),
           like_plain("mark", "\xEF\xBB\xBFset a 1\r\nget a\r\n"),
           like_plain("unended", "set a 1\nget a"),
           like_plain("padded", "\n  set\ta  1\n \n\tget a \n\n"),
           like_plain(" a name: with  spaces, 'quotes' and \xE9 ", plain.text),
           sample{"empty", "", "", ""},
           sample{"only a mark", "\xEF\xBB\xBF", "", ""},
           sample{"latin-1", "set caf\xE9 \xA0\0\x85\nget caf\xE9\n"s, "OK\n\xA0\0\x85\n"s,
                  "2 caf\xE9\n1 get\n1 set\n1 \xA0\0\x85\n"s},
       })
    check_file(each);
}

TEST_CASE("the demos take one word of 100 MB") {
  const std::string word(100'000'000, 'w');  // NOLINT(bugprone-string-constructor)
  check_file({"long", "set a " + word + "\nget a", "OK\n" + word + "\n", "2 a\n1 get\n1 set\n1 " + word + "\n"});
}

TEST_CASE("the demos read pipes, also one that brings a byte-order mark in pieces") {
  const scratch_directory folder;
  const std::string file = folder.write("text", "\xEF\xBB\xBF" + plain.text);
  const std::string trickle = R"(dd if="$1" bs=1 status=none)";
  CHECK(output_of(trickle + " | job kv", file) == plain.answers);
  for (const std::string& source :
       {trickle + " | job DEMO -", trickle + " | job DEMO /dev/stdin", "job DEMO <(" + trickle + ")",
        R"(rm -f "$1.fifo"; mkfifo "$1.fifo"; )" + trickle + R"( >"$1.fifo" & job DEMO "$1.fifo")"}) {
    const auto with = [&](const char* demo) { return std::string{source}.replace(source.find("DEMO"), 4, demo); };
    CHECK(output_of(with("wordcount"), file) == plain.counts);
    CHECK(output_of(with("gzip") + " - | gzip -d", file) == read_file(file));
  }
}

TEST_CASE("UTF-16 and an input that cannot be read are named") {
  using namespace std::string_literals;
  const process_options wide{.input = "\xFF\xFEg\0e\0t\0 \0a\0\n\0"s};
  CHECK(contains(run({COMM_BIN_DIR "/comm-wordcount", "-"}, wide).err, "looks like UTF-16"));
  const auto fails_with = [](const outcome& result, std::string_view cause) {
    INFO(result);
    CHECK(result.status == 1);
    CHECK(contains(result.err, cause));
  };
  fails_with(run({COMM_BIN_DIR "/comm-kv"}, wide), "looks like UTF-16");
  fails_with(run({"sh", "-c", R"("$0" </)", COMM_BIN_DIR "/comm-kv"}), "Is a directory");
}

}  // namespace
}  // namespace comm::test
