// The files that the programs write: what they refuse to replace, and who may read them.
#include <doctest/doctest.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

/// A folder with the files a.log and b.log, in which scripts run with the programs on their path.
class folder {
public:
  folder() {
    scratch_.write("a.log", "first\n");
    scratch_.write("b.log", "second\n");
  }

  [[nodiscard]] command shell(const std::string& script) const {
    return {"bash",       "-e",           "-o", "pipefail", "-c", R"(PATH=$0:$PATH; cd "$1"; umask 022; )" + script,
            COMM_BIN_DIR, scratch_.path()};
  }

  std::string output_of(const std::string& script) const {  // NOLINT(modernize-use-nodiscard): it also checks
    const outcome result = run(shell(script));
    INFO(script, ": ", result);
    CHECK(result.status == 0);
    return result.out;
  }

  void check_refused(const std::string& script, const std::string& cause) const {
    const outcome result = run(shell(script));
    INFO(script, ": ", result);
    CHECK(result.status == 1);
    CHECK(contains(result.err, cause));
    CHECK(read_file(scratch_ / "a.log") == "first\n");
    CHECK(read_file(scratch_ / "b.log") == "second\n");
  }

  /// Lets user 12345 read, and nobody else but the owner. False if the file system has no such lists.
  [[nodiscard]] bool set_acl(const char* name, const char* attribute) const {
    const struct {
      posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
      std::array<posix_acl_xattr_entry, 5> entries{
          {{ACL_USER_OBJ, 7, 0}, {ACL_USER, 4, 12345}, {ACL_GROUP_OBJ, 0, 0}, {ACL_MASK, 4, 0}, {ACL_OTHER, 0, 0}}};
    } acl;
    return ::setxattr((scratch_ / name).c_str(), attribute, &acl, sizeof acl, 0) == 0;
  }

  [[nodiscard]] bool has_acl(const char* name) const {
    return ::getxattr((scratch_ / name).c_str(), "system.posix_acl_access", nullptr, 0) > 0;
  }

private:
  scratch_directory scratch_;
};

TEST_CASE("comm-gzip does not replace its input, under any name") {
  const folder here;
  here.output_of("ln -s a.log soft.gz; ln a.log hard.gz");
  for (const char* script :
       {"comm-run -n 2 comm-gzip a.log ./a.log", "comm-gzip a.log soft.gz", "comm-gzip a.log hard.gz",
        "comm-gzip soft.gz hard.gz", "comm-run -n 2 comm-gzip - hard.gz <a.log", "comm-gzip /dev/stdin hard.gz <a.log",
        "comm-gzip /dev/fd/5 hard.gz 5<a.log", "comm-gzip - /dev/stdin <a.log", "comm-gzip a.log /dev/fd/5 5<>a.log",
        "comm-gzip --force a.log - >>a.log", "comm-run -n 2 comm-gzip a.log /dev/stdout >>a.log"})
    here.check_refused(script, "it is the input");
  CHECK(here.output_of("comm-run -n 2 comm-gzip --force a.log a.log; gzip -d <a.log") == "first\n");
}

TEST_CASE("a demo replaces only a file of its own kind, unless it is forced") {
  for (const auto& [demo, extension] : {std::pair<std::string, std::string>{"comm-gzip a.log", ".gz"},
                                        {"comm-heat --size 8", ".png"},
                                        {"comm-mandelbrot --size 8", ".png"}}) {
    const folder here;
    const std::string job = "comm-run -n 2 " + demo;
    here.check_refused(job + " b.log", "will not replace b.log: it does not end in " + extension + " (use --force)");
    here.check_refused("ln -s b.log link" + extension + "; " + job + " link" + extension, "it links to a file");
    here.output_of("name=old" + extension + "; echo old >$name; " + job + " $name; " + job + " new; cmp new $name");
    here.output_of(job + " --force b.log; cmp new b.log");
  }
}

TEST_CASE("comm-gzip spares a file that appears while it runs") {
  const folder here;
  process job{here.shell("exec comm-gzip - late")};
  REQUIRE(eventually([&] {
    return contains(run({"ls", "-l", "/proc/" + std::to_string(job.pid()) + "/fd"}).out, "/#");
  }));
  here.output_of("echo precious >late");
  CHECK(job.wait().status == 1);
  CHECK(here.output_of("cat late") == "precious\n");
}

TEST_CASE("output to an open descriptor follows what its file holds") {
  const folder here;
  CHECK(here.output_of("gzip <b.log >all; comm-gzip a.log /dev/stdout >>all; comm-gzip b.log /dev/fd/5 5>>all; "
                       "comm-run -n 2 comm-gzip a.log /dev/stdout >>all; gzip -d <all") ==
        "second\nfirst\nsecond\nfirst\n");
  CHECK(here.output_of("{ comm-gzip a.log /dev/stdout; gzip <b.log; } >both; gzip -d <both") == "first\nsecond\n");
  for (const std::string demo : {"comm-heat", "comm-run -n 2 comm-heat", "comm-mandelbrot"})
    here.output_of("cp a.log out; " + demo + " --size 8 /dev/stdout >>out; " + demo +
                   " --size 8 a.png; cat a.log a.png | cmp - out");
  here.check_refused("comm-gzip a.log /dev/fd/5 5<b.log", "Bad file descriptor");
  here.check_refused("comm-gzip a.log /dev/fd/5 5>&-", "Bad file descriptor");
}

TEST_CASE("an archive is no more readable than its input, the file that it replaces, or the umask allows") {
  const folder here;
  const auto mode_after = [&](const std::string& script) {
    return here.output_of("rm -f a.gz; " + script + "; stat --printf %a a.gz");
  };
  CHECK(mode_after("chmod 600 a.log; comm-run -n 2 comm-gzip a.log a.gz") == "600");
  CHECK(mode_after("chmod 640 a.log; comm-run -n 2 comm-gzip - a.gz <a.log") == "640");
  CHECK(mode_after("chmod 600 a.log; touch a.gz; comm-gzip a.log a.gz") == "600");
  CHECK(mode_after("chmod 644 a.log; touch a.gz; chmod 600 a.gz; comm-gzip a.log a.gz") == "600");
  CHECK(mode_after("chmod 777 a.log; comm-gzip a.log a.gz") == "644");
  CHECK(mode_after("umask 077; comm-gzip a.log a.gz") == "600");
  CHECK(mode_after("echo text | comm-gzip - a.gz") == "644");

  here.output_of("chmod 600 a.log; truncate -s 100G a.log");
  const process job{here.shell("exec comm-gzip a.log unfinished.gz")};
  const std::string modes = "for fd in /proc/" + std::to_string(job.pid()) +
                            "/fd/*; do [[ $(readlink $fd) != $PWD/#* ]] || stat -Lc %a $fd; done";
  std::string mode;
  CHECK(eventually([&] { return !(mode = run(here.shell(modes)).out).empty(); }));
  CHECK(mode == "600\n");
}

TEST_CASE("an archive admits no group or listed user that its input keeps out") {
  const folder here;
  if (::geteuid() != 0 || !here.set_acl("b.log", "system.posix_acl_access")) {
    MESSAGE("skipped: this needs root, and a file system with access control lists");
    return;
  }
  CHECK(here.output_of("chgrp 77 a.log; chmod 640 a.log; comm-gzip a.log a.gz; stat -c %a:%g a.gz") == "640:77\n");
  CHECK(here.output_of("chown 55:66 a.gz; comm-gzip a.log a.gz; stat -c %a:%u:%g a.gz") == "600:55:66\n");
  CHECK(here.output_of("comm-gzip b.log b.gz; stat -c %a b.gz") == "600\n");
  CHECK(here.output_of("comm-heat --size 8 --force b.log >/dev/null; stat -c %a b.log") == "740\n");
  CHECK(here.has_acl("b.log"));
  REQUIRE(here.set_acl(".", "system.posix_acl_default"));
  CHECK(here.output_of("comm-gzip a.log c.gz; stat -c %a c.gz") == "600\n");
}

TEST_CASE("a trace replaces only an earlier trace or a JSON file") {
  const folder here;
  here.check_refused("COMM_TRACE=a.log comm-run -n 2 comm-hello", "will not replace a.log");
  here.check_refused("ln -s a.log a.json; COMM_TRACE=a.json comm-hello", "will not replace a.json");
  here.check_refused("COMM_TRACE=/dev/stdout comm-hello >>a.log", "will not replace /dev/stdout");
  here.output_of("export COMM_TRACE=trace; comm-hello; cp trace first; comm-hello; ! cmp trace first");
}

TEST_CASE("figures that cannot be written fail the run") {
  const folder here;
  for (const std::string program :
       {"comm-bench ring", "comm-bench ring --api worker", "comm-bench footprint", "comm-heat --size 8 a.png"})
    here.check_refused(program + " >/dev/full", "No space left on device");
}

}  // namespace
}  // namespace comm::test
