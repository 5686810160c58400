// Stores that are damaged, foreign or out of space.
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <fstream>

#include "tests/store/client.hpp"

using namespace comm;
using namespace comm::test;
namespace fs = std::filesystem;

namespace {

constexpr int key_count = 200;

std::string state_of(int number) {
  return "state " + std::to_string(number) + std::string(number == 7 ? 9000 : 20, '.');
}

struct filled_store {
  filled_store() {
    client store{{.directory = scratch.path()}};
    for (int i = 0; i < key_count; ++i) store.start(change_of("key " + std::to_string(i), state_of(i)));
  }

  void require_refusal(errc code, std::string_view cause, bool verifies = false) const {
    client store{{.directory = scratch.path(), .verifies = verifies}};
    require_failure(store.opened, code, file, cause);
    require_failure(store.read("key 1").outcome, code, file, cause);
    require_failure(store.write(change_of("key 1", "")), code, file, cause);
  }

  scratch_directory scratch;
  std::string file = scratch / "state.db";
};

bool unshare_mounts() {
  const std::string user = "0 " + std::to_string(::geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(::getegid()) + " 1";
  const auto set = [](const std::string& name, const std::string& text) {
    return static_cast<bool>(std::ofstream{"/proc/self/" + name} << text << std::flush);
  };
  if (::unshare(CLONE_NEWNS) != 0 && !(::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && set("uid_map", user) &&
                                       set("setgroups", "deny") && set("gid_map", group)))
    return false;
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

bool can_mount() {
  const int pid = ::fork();
  if (pid == 0) ::_exit(unshare_mounts() ? 0 : 1);
  int outcome = -1;
  return ::waitpid(pid, &outcome, 0) == pid && outcome == 0;
}

/// The store has less than 2 MiB until `make_room`.
void overfill(const store_options& options, std::string_view cause, const std::function<void()>& make_room) {
  client store{options};
  REQUIRE(store.write(change_of("key", "old", 0, 1)).ok());
  // The first fails at its commit, and the second before, when SQLite's cache spills.
  for (const std::size_t size : {1500 << 10, 8 << 20}) {
    std::future<status> small;
    std::future<status> large;
    std::future<client::reading> between;
    store.at_once([&] {
      small = store.start(change_of("key", "new", 0, 2));
      between = store.start_read("key");
      large = store.start(change_of("large", std::string(size, 'x'), 1));
    });
    require_failure(await(std::move(small)), errc::exhausted, options.directory, cause);
    require_failure(await(std::move(large)), errc::exhausted, options.directory, cause);
    REQUIRE(await(std::move(between)).state == "old");
  }
  make_room();
  REQUIRE(store.write(change_of("large", std::string(2 << 20, 'x'), 0, 1)).ok());
  REQUIRE(client{options}.get("key") == "old");
}

}  // namespace

TEST_CASE("a later version and a foreign database are refused, and left as they are") {
  const filled_store store;
  side_connection{store.file}.run("PRAGMA user_version = 2");
  std::string before = read_file(store.file);
  store.require_refusal(errc::version_mismatch, "version 2");
  CHECK((read_file(store.file) == before));
  fs::remove(store.file);
  side_connection{store.file}.run("CREATE TABLE theirs(x)");
  before = read_file(store.file);
  store.require_refusal(errc::protocol_error, "another program");
  CHECK((read_file(store.file) == before));
}

TEST_CASE("a file that is empty, truncated or no database is damaged, even without verification") {
  const filled_store store;
  const std::size_t whole = fs::file_size(store.file);
  for (const std::size_t size :
       {whole - 1, whole - 512, whole - 4096, std::size_t{4096}, std::size_t{1}, std::size_t{0}}) {
    INFO(size);
    fs::resize_file(store.file, size);
    store.require_refusal(errc::protocol_error, size == 0 ? "empty" : "damaged");
  }
  store.scratch.write("state.db", std::string(8192, 'x'));
  store.require_refusal(errc::protocol_error, "not a database");
  fs::remove(store.file);
  store.scratch.write("state.db-wal", "commits");
  store.require_refusal(errc::protocol_error, "missing");
  fs::create_directory(store.file);
  store.require_refusal(errc::protocol_error, "not a file");
}

TEST_CASE("a wrong checksum fails the verification, and without that the key's read") {
  const filled_store store;
  side_connection{store.file}.run("UPDATE states SET state = x'00' WHERE key = CAST('key 5' AS BLOB)");
  store.require_refusal(errc::protocol_error, "key 'key 5' of 'kind' has a wrong checksum", true);
  client trusting{{.directory = store.scratch.path(), .verifies = false}};
  require_failure(trusting.read("key 5").outcome, errc::protocol_error, store.file, "checksum");
  CHECK(trusting.get("key 6") == state_of(6));
}

TEST_CASE("verification finds changed keys, layouts, ids and tables") {
  for (const char* change :
       {"UPDATE states SET key = x'00' WHERE rowid = 3", "UPDATE states SET key = CAST(key AS TEXT)",
        "UPDATE kinds SET layout = x'00'", "DELETE FROM kinds", "UPDATE store SET id = 1", "DELETE FROM store",
        "DROP TABLE shards", "CREATE TABLE more(x)"}) {
    INFO(change);
    const filled_store store;
    side_connection{store.file}.run(change);
    store.require_refusal(errc::protocol_error, "damaged", true);
  }
}

TEST_CASE("a garbled byte is either refused or changes no key's state") {
  const filled_store store;
  const std::string intact = read_file(store.file);
  int refusals = 0;
  for (std::size_t at = 0; at < intact.size();
       at += at < 112 || at % 4096 < 12 ? 1 : std::min<std::size_t>(127, 4096 - at % 4096)) {
    INFO("byte ", at);
    std::string garbled = intact;
    garbled[at] = static_cast<char>(garbled[at] ^ 1 << at % 7);
    store.scratch.write("state.db", garbled);
    client reader{{.directory = store.scratch.path(), .has_thread = false}};
    if (!reader.opened.ok()) {
      const bool is_version = at >= 60 && at < 63;
      require_failure(reader.opened, is_version ? errc::version_mismatch : errc::protocol_error, store.file, "");
      ++refusals;
      continue;
    }
    for (int i = 0; i < key_count; ++i)
      if (reader.get("key " + std::to_string(i)) != state_of(i)) FAIL("key ", i, " has changed");
  }
  CHECK(refusals > 200);
}

TEST_CASE("a directory that is a file or cannot be written is named in the error") {
  const filled_store store;
  for (const std::string& path : {store.file, store.file + "/below"})
    require_failure(client{{.directory = path}}.opened, errc::invalid_argument, path, "not a directory");
  CHECK(client{{}}.opened.code() == errc::invalid_argument);
  const auto without_privilege = [&] {
    constexpr int nobody = 65534;
    REQUIRE((::geteuid() != 0 || ::setuid(nobody) == 0));
    for (const std::string& path : {store.scratch.path().string(), store.scratch / "below"})
      require_failure(client{{.directory = path}}.opened, errc::system, path, "Permission denied");
  };
  REQUIRE(::chmod(store.scratch.path().c_str(), 0555) == 0);
  CHECK(child{without_privilege}.succeeds());
  ::chmod(store.scratch.path().c_str(), 0700);
}

TEST_CASE("the limit on a file's size fails a whole commit, and the queue goes on") {
  for (const bool spans_hosts : {false, true}) {
    const scratch_directory scratch;
    const auto limit_to = [](rlim_t size) {
      rlimit limit{};
      ::getrlimit(RLIMIT_FSIZE, &limit);
      limit.rlim_cur = std::min(size, limit.rlim_max);
      REQUIRE(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
    };
    const auto body = [&] {
      const store_options options{.directory = scratch.path(), .spans_hosts = spans_hosts};
      limit_to(5000);
      const status outcome = client{options}.opened;
      limit_to(1 << 20);
      require_failure(outcome, errc::exhausted, scratch.path(), "ulimit -f");
      overfill(options, "ulimit -f", [&] { limit_to(RLIM_INFINITY); });
    };
    CHECK(child{body}.succeeds());
  }
}

TEST_CASE("a full disk fails the creation or a whole commit, and the queue goes on" * doctest::skip(!can_mount())) {
  for (const bool spans_hosts : {false, true}) {
    const scratch_directory scratch;
    const auto body = [&] {
      REQUIRE(unshare_mounts());
      const auto mount = [&](unsigned long flags, const std::string& size) {
        REQUIRE(::mount("tmpfs", scratch.path().c_str(), "tmpfs", flags, ("size=" + size).c_str()) == 0);
      };
      const store_options options{.directory = scratch.path(), .spans_hosts = spans_hosts};
      mount(0, "4k");
      // Each size runs out at a later step.
      int pages = 1;
      for (status outcome; !(outcome = client{options}.opened).ok(); mount(MS_REMOUNT, std::to_string(++pages * 4096)))
        require_failure(outcome, errc::exhausted, scratch.path(), "No space left");
      REQUIRE(pages > 1);
      mount(MS_REMOUNT, "1m");
      overfill(options, "No space left", [&] { mount(MS_REMOUNT, "16m"); });
      mount(MS_REMOUNT | MS_RDONLY, "16m");
      require_failure(client{options}.opened, errc::system, scratch.path(), "Read-only file system");
    };
    CHECK(child{body}.succeeds());
  }
}
