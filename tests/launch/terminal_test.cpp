// comm-run on a terminal.
#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <span>

#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

/// A program in the foreground of a terminal of 80 columns.
class terminal_session {
public:
  explicit terminal_session(const command& words)
      : job_{shell(R"(ulimit -c 0; exec "${@:2}" <>"$1" >&0 2>&0)",
                   command{open_terminal(), "setsid", "--ctty", "--wait"} + words)} {}

  void type(std::string_view keys) const {
    REQUIRE(::write(master_.get(), keys.data(), keys.size()) == std::ssize(keys));
  }

  void resize(unsigned short columns) const {
    const winsize size{.ws_row = 24, .ws_col = columns};
    REQUIRE(::ioctl(master_.get(), TIOCSWINSZ, &size) == 0);
  }

  void wait_for(std::string_view text) {
    const bool shown = eventually([&] { return read_screen(), contains(screen_, text); });
    REQUIRE_MESSAGE(shown, "expected \"", text, "\" in \"", screen_, '"');
  }

  outcome wait() {
    REQUIRE(eventually([&] { return read_screen(), has_ended(job_.pid()); }));
    read_screen();
    return {job_.wait().status, screen_};
  }

private:
  std::string open_terminal() {
    REQUIRE((master_ && ::unlockpt(master_.get()) == 0));
    resize(80);
    return ::ptsname(master_.get());
  }

  /// Drops the carriage return that the terminal puts before each newline.
  void read_screen() {
    std::array<char, 4096> block{};
    for (ssize_t size = 0; (size = ::read(master_.get(), block.data(), block.size())) > 0;)
      for (const char each : std::span{block}.first(size)) {
        if (each == '\n' && screen_.ends_with('\r')) screen_.pop_back();
        screen_ += each;
      }
  }

  detail::descriptor master_{::posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
  std::string screen_;
  process job_;
};

TEST_CASE("on a terminal, lines that were printed before a crash show") {
  const auto result = terminal_session{ranks(2, {rank_program, "1/puts=last words", "1/raise=6"})}.wait();
  CHECK(result.status == 134);
  CHECK(result.out == "last words\ncomm-run: rank 1 was killed by signal 6 (Aborted)\n");
}

TEST_CASE("a restarted rank 0 still reads the terminal") {
  terminal_session terminal{ranks(1, command{"--restart", "1"} + shell("read status || exit 9; exit $status"))};
  terminal.type("3\n");
  terminal.wait_for("rank 0 exited with status 3; starting it again");
  terminal.type("0\n");
  const auto result = terminal.wait();
  CHECK_MESSAGE(result.status == 0, result);
}

TEST_CASE("a prompt shows before it is answered, though the program does not flush it") {
  terminal_session terminal{ranks(2, {rank_program, "join", "0/ask=size? ", "exchange", "1/puts=done", "goodbye"})};
  terminal.wait_for("size? ");
  terminal.type(
      "13\x7f"
      "2\n");
  const auto result = terminal.wait();
  CHECK(result.status == 0);
  CHECK((result.out.ends_with("2\ngot 12\ndone\n") || result.out.ends_with("2\ndone\ngot 12\n")));
}

TEST_CASE("a prompt and another rank's lines do not mix or wait for each other") {
  const scratch_directory scratch;
  const auto other = shell(R"(until [ -e "$1" ]; do sleep 0.01; done; echo hello)", {scratch / "go"});
  terminal_session terminal{ranks(1, shell("read -p 'name? '") + command{":", "-n", "1"} + other)};
  terminal.wait_for("name? ");
  scratch.write("go", "");
  terminal.wait_for("name? \nhello\n");
  terminal.type("\n");
  CHECK(terminal.wait().status == 0);

  terminal_session busy{
      ranks(1, shell("printf 'name? '; read") + command{":", "-n", "1"} + shell("while echo .; do sleep 0.01; done"))};
  busy.wait_for("\nname? \n.\n");
  busy.type("\x03");
  CHECK(busy.wait().status == 130);
}

TEST_CASE("all that ranks write to a terminal arrives, unchanged") {
  const auto result = terminal_session{ranks(4, {"seq", "20000"})}.wait();
  std::string all = result.out;
  std::erase(all, '\n');
  CHECK(all.size() == 4 * (run({"seq", "-s", "", "20000"}).out.size() - 1));
  CHECK(terminal_session{ranks(1, {"printf", R"(a\tb\r\n\377\004c)"})}.wait().out == "a\tb\r\n\377\004c");
}

TEST_CASE("Ctrl-D pushes an unfinished line, and ends rank 0's input once") {
  terminal_session terminal{ranks(1, shell("wc -c; echo again; wc -c"))};
  const std::string line(4000, 'x');
  terminal.type(line + "\nab\x04\x04");
  terminal.wait_for("4003\nagain\n");
  terminal.type("c\n\x04");
  CHECK(terminal.wait().out.ends_with("again\nc\n2\n"));
}

TEST_CASE("ranks see the terminal's size, and hear when it changes") {
  terminal_session terminal{
      ranks(1, shell("trap 'stty size; stty size <&2; exit' WINCH; stty size <&2; while sleep 0.01; do :; done"))};
  terminal.wait_for("24 80\n");
  terminal.resize(100);
  CHECK(terminal.wait().out == "24 80\n24 100\n24 100\n");
}

TEST_CASE("only the streams that lead to a terminal are one for the ranks") {
  const auto kinds = ranks(1, shell("for fd in 0 1 2; do [ -t $fd ] && printf t || printf p; done"));
  CHECK(terminal_session{kinds}.wait().out == "ttt");
  CHECK(terminal_session{shell(R"("$@" | cat)", kinds)}.wait().out == "tpt");
  CHECK(terminal_session{shell(R"(true | "$@" 2>/dev/null)", kinds)}.wait().out == "ptp");
  CHECK(run(kinds).out == "ppp");
}

}  // namespace
}  // namespace comm::test
