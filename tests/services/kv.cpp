#include <doctest/doctest.h>
#include <mqueue.h>

#include <array>
#include <csignal>

#include "tests/support/process.hpp"

using namespace comm::test;

namespace {

constexpr const char* program = COMM_BIN_DIR "/comm-kv";

command launcher(int ranks) {
  return {COMM_BIN_DIR "/comm-run", "-n", std::to_string(ranks), "--keep-going"};
}

std::string answers_to(const std::string& input, int ranks = 3) {
  const outcome result = run(launcher(ranks) + command{program}, {.input = input});
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.err == "");
  return result.out;
}

/// Each rank first says its process id.
command traceable_store(int ranks) {
  return launcher(ranks) + command{"sh", "-c", R"(echo "pid of $COMM_RANK: $$" >&2; exec "$0" "$@")", program};
}

int pid_of(process& store, int rank) {
  const std::string label = "pid of " + std::to_string(rank) + ": ";
  return std::stoi(store.wait_for_error_line(label).substr(label.size()));
}

std::string commands_for_keys(int count, const std::string& verb) {
  std::string lines;
  for (int key = 0; key < count; ++key)
    lines += verb + " key" + std::to_string(key) + (verb == "set" ? " value " + std::to_string(key) : "") + "\n";
  return lines;
}

}  // namespace

TEST_CASE("comm-kv sets, gets and deletes on any number of ranks, and stops at quit") {
  for (const int ranks : {1, 2, 5})
    CHECK(
        answers_to("get a\nset a 1\nset b two  words\nget a\nget b\nset a 3\nget a\ndel a\nget a\ndel a\nquit\nget b\n",
                   ranks) == "(nil)\nOK\nOK\n1\ntwo  words\nOK\n3\nOK\n(nil)\nOK\nOK\n");
}

TEST_CASE("comm-kv takes CRLF, a byte-order mark, blank lines, long values and no final newline") {
  const std::string value(1 << 20, 'v');
  CHECK(answers_to("\xEF\xBB\xBFset a 1\r\n\r\n  \nset b " + value + "\r\nget b\r\nget a") ==
        "OK\nOK\n" + value + "\n1\n");
  CHECK(answers_to("") == "");
}

TEST_CASE("comm-kv answers a bad command with one line and goes on") {
  const auto lines = lines_of(answers_to("put a 1\nset a\nget\nget a b\ndel\nquit now\nget a\n"));
  REQUIRE(lines.size() == 7);
  CHECK(lines[0] == "ERR expected set KEY VALUE, get KEY, del KEY or quit, but got: put a 1");
  for (std::size_t i = 1; i < 6; ++i) CHECK(lines[i].starts_with("ERR expected"));
  CHECK(lines[6] == "(nil)");
}

TEST_CASE("comm-kv loses no write when any rank but 0 is killed in mid-run") {
  constexpr int keys = 200;
  for (const int victim : {1, 2, 3}) {
    process store{traceable_store(4)};
    const int pid = pid_of(store, victim);
    store.write(commands_for_keys(keys, "set"));
    for (int answered = 0; answered < 50; ++answered) store.wait_for_line("OK");
    ::kill(pid, SIGKILL);
    store.write(commands_for_keys(keys, "get"));
    const outcome result = store.wait();
    const auto lines = lines_of(result.out);
    REQUIRE(lines.size() == 2 * keys);
    for (int key = 0; key < keys; ++key) {
      REQUIRE(lines[key] == "OK");
      REQUIRE(lines[keys + key] == "value " + std::to_string(key));
    }
    CHECK(contains(result.err, "rank " + std::to_string(victim) + " was killed"));
  }
}

TEST_CASE("comm-kv says so when both of a key's ranks are gone") {
  process store{traceable_store(3)};
  store.write("get a\n");
  store.wait_for_line("(nil)");
  // Stopped first, so that neither can copy what the other had.
  const std::array victims{pid_of(store, 1), pid_of(store, 2)};
  for (const int number : {SIGSTOP, SIGKILL})
    for (const int pid : victims) ::kill(pid, number);
  store.write(commands_for_keys(100, "get"));
  CHECK(contains(store.wait().out, "is lost, because both of its ranks died"));
}

TEST_CASE("comm-kv --data keeps each answered write through the death of the whole job, for any number of ranks") {
  const scratch_directory folder;
  const command options{"--data", folder / "data"};
  {
    process store{traceable_store(3) + options};
    const std::array pids{pid_of(store, 0), pid_of(store, 1), pid_of(store, 2)};
    store.write(commands_for_keys(30, "set") + "del key7\n");
    for (int answered = 0; answered < 31; ++answered) store.wait_for_line("OK");
    for (const int pid : pids) ::kill(pid, SIGKILL);
    store.wait();
  }
  for (const int ranks : {1, 4}) {
    const outcome result = run(launcher(ranks) + command{program} + options, {.input = commands_for_keys(30, "get")});
    INFO(result);
    const auto lines = lines_of(result.out);
    REQUIRE(lines.size() == 30);
    for (int key = 0; key < 30; ++key) CHECK(lines[key] == (key == 7 ? "(nil)" : "value " + std::to_string(key)));
    CHECK(result.status == 0);
  }
}

TEST_CASE("comm-kv --data refuses a damaged store, and names a limit that a write meets") {
  const scratch_directory folder;
  const outcome full = run({"prlimit", "--fsize=2000000", program, "--data", folder / "small"},
                           {.input = "set a 1\nset b " + std::string(4 << 20, 'v') + "\n"});
  CHECK(full.out == "OK\n");
  CHECK(full.status == 1);
  CHECK(contains(full.err, "cannot save entry \"b\""));

  folder.write("state.db", "no database");
  const outcome damaged = run(launcher(2) + command{program, "--data", folder.path()}, {.input = "get a\n"});
  CHECK(damaged.out == "");
  CHECK(damaged.status != 0);
  CHECK(contains(damaged.err, "state.db"));
}

TEST_CASE("comm-kv takes its commands from a queue, which it makes and removes") {
  const std::string name = "/comm-kv-test-" + std::to_string(::getpid());
  process store{launcher(3) + command{program, "--queue", name}};
  comm::detail::descriptor commands;
  REQUIRE(eventually([&] { return commands.reset(::mq_open(name.c_str(), O_WRONLY)), static_cast<bool>(commands); }));
  const auto answer_to = [&](std::string_view message) {
    REQUIRE(::mq_send(commands.get(), message.data(), message.size(), 0) == 0);
    return store.wait_for_line();
  };
  CHECK(answer_to("set a 1\n") == "OK");
  CHECK(answer_to({"get a", sizeof "get a"}) == "1");

  const outcome rival = run({program, "--queue", name});
  CHECK(rival.status == 1);
  CHECK(contains(rival.err, name));

  CHECK(answer_to("quit") == "OK");
  CHECK(store.wait().status == 0);
  CHECK(::mq_unlink(name.c_str()) != 0);
}
