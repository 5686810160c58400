// What a store keeps, and in which order.
#include "tests/store/client.hpp"

using namespace comm;
using namespace comm::test;
using namespace std::string_literals;

TEST_CASE("any bytes serve as keys and states, and outlast the job") {
  const scratch_directory scratch;
  const std::vector keys{
      ""s, "\0"s, "a"s, "A"s, "a\0b"s, "\xff\xfe"s, "1"s, "1.0"s, "'); DROP TABLE states; --"s, std::string(4096, 'k')};
  store_options options{.directory = scratch / "new/folder/", .job = 1};
  std::uint64_t id = 0;
  {
    client store{options};
    id = store.info.store_id;
    for (const auto& key : keys) REQUIRE(store.write(change_of(key, key)).ok());
    REQUIRE(store.write(change_of("erased", "x")).ok());
    REQUIRE(store.write({"kind", "erased"}).ok());
    REQUIRE(store.write({"kind", "never there"}).ok());
  }
  // Each job changes the kind of journal.
  for (const bool spans_hosts : {true, false}) {
    ++options.job;
    options.spans_hosts = spans_hosts;
    client store{options};
    CHECK(store.info.store_id == id);
    for (const auto& key : keys) CHECK(store.get(key) == key);
    CHECK(!store.get("erased"));
    CHECK((side_connection{scratch / "new/folder/state.db"}.run("PRAGMA journal_mode") == "wal") != spans_hosts);
  }
  CHECK(client{{.directory = scratch / "other"}}.info.store_id != id);
}

TEST_CASE("a large state is kept, and one past the limit is turned away alone") {
  const scratch_directory scratch;
  client store{{.directory = scratch.path()}};
  const std::string large(100 << 20, 's');
  REQUIRE(store.write(change_of("large", large)).ok());
  state_change excess = change_of("large", "");
  excess.state.emplace((512 << 20) + 1);
  require_failure(store.write(std::move(excess)), errc::invalid_argument, scratch.path(), "512 MiB");
  require_failure(store.write(change_of(std::string(4097, 'k'), "")), errc::invalid_argument, scratch.path(), "4 KiB");
  require_failure(store.write({"other", "key"}), errc::invalid_argument, scratch.path(), "not added");
  CHECK((store.get("large") == large));
}

TEST_CASE("a path that SQLite would take for something else is just a path") {
  const scratch_directory scratch;
  const auto use_each = [&] {
    std::filesystem::current_path(scratch.path());
    for (const std::string name : {":memory:", "file:x", "file:y?mode=memory", "a b%20'\n\xff"}) {
      REQUIRE(client{{.directory = name}}.write(change_of("key", name)).ok());
      REQUIRE(std::filesystem::exists(scratch / name + "/state.db"));
      REQUIRE(client{{.directory = name}}.get("key") == name);
    }
  };
  CHECK(child{use_each}.succeeds());
}

TEST_CASE("calls take effect and call back in order, and the destructor finishes them") {
  const scratch_directory scratch;
  std::vector<std::string> log;
  std::vector<std::string> expected;
  {
    client store{{.directory = scratch.path()}};
    for (int i = 0; i < 2000; ++i) {
      const std::string text = std::to_string(i);
      store.queue.write(change_of("key", text),
                        [&, text](const status& s) { log.push_back(s.message() + "w" + text); });
      store.queue.read("kind", "key",
                       [&](const status&, auto state) { log.push_back(text_of(state.value_or(bytes{}))); });
      expected.insert(expected.end(), {"w" + text, text});
    }
  }
  CHECK(log == expected);
}

TEST_CASE("queued writes share one commit, in which a fenced one fails alone") {
  const scratch_directory scratch;
  client store{{.directory = scratch.path(), .spans_hosts = true}};
  // The last byte of the file's change counter.
  const auto commits = [&] { return int{read_file(scratch / "state.db").at(27)}; };
  const int before = commits();
  std::vector<std::future<status>> writes;
  store.at_once([&] {
    for (int i = 0; i < 100; ++i) writes.push_back(store.start(change_of(std::to_string(i), "x", 0, i == 50 ? 1 : 2)));
  });
  for (int i = 0; i < 100; ++i) {
    CHECK(await(std::move(writes[i])).code() == (i == 50 ? errc::refused : errc::ok));
    CHECK(store.get(std::to_string(i)).has_value() == (i != 50));
  }
  CHECK(commits() == before + 1);
}

TEST_CASE("a later epoch fences a shard for all ranks of the job, and for no later job") {
  const scratch_directory scratch;
  const store_options options{.directory = scratch.path(), .job = ~std::uint64_t{0}};
  {
    client old_owner{options};
    client new_owner{options};
    REQUIRE(old_owner.write(change_of("key", "old", 7, 1)).ok());
    REQUIRE(new_owner.write(change_of("key", "new", 7, ~std::uint64_t{0})).ok());
    require_failure(old_owner.write(change_of("key", "late", 7, 1)), errc::refused, scratch.path(), "shard 7");
    CHECK(old_owner.write({"kind", "key", std::nullopt, 7, 1}).code() == errc::refused);
    CHECK(old_owner.write(change_of("elsewhere", "x", 8, 1)).ok());
    CHECK(old_owner.get("key") == "new");
  }
  CHECK(client{options}.write(change_of("key", "late", 7, 1)).code() == errc::refused);
  CHECK(client{{.directory = scratch.path(), .job = 2}}.write(change_of("key", "next", 7, 0)).ok());
}

TEST_CASE("a kind keeps its layout for as long as it has states") {
  const scratch_directory scratch;
  const store_options options{.directory = scratch.path()};
  client first{options, "first"};
  client second{options, "second"};
  CHECK(second.info.layout == "second");
  REQUIRE(first.write(change_of("key", "x")).ok());
  CHECK(client{options, "third"}.info.layout == "first");
  require_failure(second.write(change_of("other", "x")), errc::mismatch, scratch.path(), "another layout");
  REQUIRE(first.write({"kind", "key"}).ok());
  REQUIRE(second.write(change_of("other", "x")).ok());
  CHECK(client{options, "third"}.info.layout == "second");
}

TEST_CASE("without a thread a call has called back when it returns, even one made in a callback") {
  const scratch_directory scratch;
  client store{{.directory = scratch.path(), .has_thread = false}};
  std::optional<bytes> seen;
  store.queue.write(change_of("key", "x"), [&](const status&) {
    store.queue.read("kind", "key", [&](const status&, auto state) { seen = std::move(state); });
    CHECK(seen.has_value());
  });
  CHECK(seen == change_of("key", "x").state);
}

TEST_CASE("a write waits for another's lock, until that is released or the queue is destroyed") {
  for (const bool spans_hosts : {false, true}) {
    const scratch_directory scratch;
    std::optional<client> store{store_options{.directory = scratch.path(), .spans_hosts = spans_hosts}};
    side_connection other{scratch / "state.db"};
    other.run("BEGIN EXCLUSIVE");
    auto patient = store->start(change_of("key", "x"));
    CHECK(patient.wait_for(200ms) == std::future_status::timeout);
    other.run("COMMIT");
    CHECK(await(std::move(patient)).ok());
    other.run("BEGIN EXCLUSIVE");
    auto abandoned = store->start(change_of("key", "y"));
    store.reset();
    require_failure(await(std::move(abandoned)), errc::closed, scratch.path(), "lock");
  }
}

TEST_CASE("the format is the documented one") {
  const scratch_directory scratch;
  REQUIRE(client{{.directory = scratch.path()}}.write(change_of("key", "state")).ok());
  side_connection database{scratch / "state.db"};
  CHECK(database.run("PRAGMA application_id") == "1668246893");
  CHECK(database.run("PRAGMA user_version") == "1");
  CHECK(database.run("SELECT kind || ' ' || key || ' ' || state || ' ' || checksum FROM states") ==
        "kind key state 3900971670");
}
