#include "tests/store/client.hpp"

#include <sqlite3.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

namespace comm::test {

state_change change_of(std::string key, std::string_view state, std::uint32_t shard, std::uint64_t epoch) {
  const bytes_view data = bytes_of_text(state);
  return {"kind", std::move(key), bytes(data.begin(), data.end()), shard, epoch};
}

client::client(const store_options& options, const std::string& layout) : queue{options} {
  const auto result = std::make_shared<std::promise<status>>();
  queue.add_kind("kind", layout, [this, result](const status& outcome, store_queue::kind_info given) {
    info = std::move(given);
    result->set_value(outcome);
  });
  opened = await(result->get_future());
}

std::future<status> client::start(state_change change) {
  const auto result = std::make_shared<std::promise<status>>();
  queue.write(std::move(change), [result](const status& outcome) { result->set_value(outcome); });
  return result->get_future();
}

std::future<client::reading> client::start_read(std::string key) {
  const auto result = std::make_shared<std::promise<reading>>();
  queue.read("kind", std::move(key), [result](const status& outcome, const std::optional<bytes>& state) {
    result->set_value({outcome, state ? std::optional{text_of(*state)} : std::nullopt});
  });
  return result->get_future();
}

std::optional<std::string> client::get(std::string key) {
  reading found = read(std::move(key));
  found.outcome.check();
  return std::move(found.state);
}

void client::at_once(const std::function<void()>& body) {
  std::promise<void> release;
  const auto is_held = std::make_shared<std::promise<void>>();
  queue.read("kind", "", [is_held, released = release.get_future().share()](auto&&...) {
    is_held->set_value();
    released.wait();
  });
  await(is_held->get_future());
  body();
}

side_connection::side_connection(const std::string& path) : handle_{nullptr, ::sqlite3_close} {
  sqlite3* opened = nullptr;
  REQUIRE(::sqlite3_open(path.c_str(), &opened) == SQLITE_OK);
  handle_.reset(opened);
  ::sqlite3_busy_timeout(opened, 60'000);
}

std::string side_connection::run(const std::string& sql) {
  std::string last;
  const auto keep = [](void* into, int count, char** values, char** /*names*/) {
    *static_cast<std::string*>(into) = values[count - 1] != nullptr ? values[count - 1] : "";
    return 0;
  };
  REQUIRE(::sqlite3_exec(handle_.get(), sql.c_str(), keep, &last, nullptr) == SQLITE_OK);
  return last;
}

child::child(const std::function<void()>& body) {
  std::cout.flush();
  pid_ = ::fork();
  REQUIRE(pid_ >= 0);
  if (pid_ != 0) return;
  int code = 1;
  try {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    code = 0;
  } catch (const std::exception& failure) {
    std::cout << "a child failed: " << failure.what() << '\n';
  } catch (...) {
    std::cout << "a child failed a check\n";
  }
  std::cout.flush();
  ::_exit(code);
}

void child::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, 0), nullptr, 0);
}

bool child::succeeds() {
  int outcome = -1;
  if (eventually([&] { return ::waitpid(pid_, &outcome, WNOHANG) == pid_; }, 120s)) pid_ = 0;
  return outcome == 0;
}

shared_counters make_counters() {
  static constexpr std::size_t size = 4096;
  void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  return {static_cast<std::atomic<int>*>(page), [](void* mapped) { ::munmap(mapped, size); }};
}

void require_failure(const status& outcome, errc code, const std::string& path, std::string_view cause) {
  INFO(outcome.message());
  REQUIRE(outcome.code() == code);
  REQUIRE(contains(outcome.message(), path));
  REQUIRE(contains(outcome.message(), cause));
}

}  // namespace comm::test
