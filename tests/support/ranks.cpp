#include "tests/support/ranks.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>

namespace comm::test {
namespace {

constexpr const char* rank_marker = "LIBCOMM_TEST_RANK";
constexpr std::string_view passed_line = "[this rank's checks held]";
constexpr std::string_view failed_line = "[a check failed in this rank]";

/// doctest splits its filters at commas.
std::string filter_for(std::string name) {
  std::ranges::replace(name, ',', '?');
  return "--test-case=" + name;
}

/// Says whether a rank's checks held, which its exit code cannot when other ranks are meant to die.
struct verdict_printer final : doctest::IReporter {
  explicit verdict_printer(const doctest::ContextOptions& /*options*/) {}

  void test_run_end(const doctest::TestRunStats& run) override {
    if (is_rank() && run.numTestCasesPassingFilters == 1 && run.numTestCasesFailed == 0)
      std::cout << passed_line << std::endl;
  }
  void log_assert(const doctest::AssertData& check) override {
    if (is_rank() && check.m_failed) std::cout << failed_line << std::endl;
  }
  void log_message(const doctest::MessageData& message) override {
    if (is_rank() && (message.m_severity & doctest::assertType::is_warn) == 0) std::cout << failed_line << std::endl;
  }
  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_start(const doctest::TestCaseData& /*test*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*problem*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
};

REGISTER_LISTENER("rank verdict", 1, verdict_printer);

}  // namespace

bool is_rank() {
  return std::getenv(rank_marker) != nullptr;
}

bool uses(std::string_view driver) {
  const char* named = std::getenv("COMM_TRANSPORTS");
  return contains(named != nullptr ? named : "shm,cma", driver);
}

int own_rank() {
  const char* rank = std::getenv("COMM_RANK");
  return rank != nullptr ? std::stoi(rank) : 0;
}

void check_no_fault(const outcome& job) {
  CHECK_FALSE(contains(job.out, failed_line));
  CHECK_FALSE(contains(job.err, "Sanitizer"));
  for (const int crash : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV})
    CHECK_FALSE(contains(job.err, "killed by signal " + std::to_string(crash) + ' '));
  for (const auto& line : lines_of(job.out))
    if (const auto at = line.find("skipped: "); at != std::string::npos) MESSAGE(line.substr(at));
}

std::optional<outcome> in_processes(const ranks_options& options, const std::function<void()>& body) {
  if (is_rank()) {
    // comm-run ends ranks with it, and doctest's handler allocates.
    std::signal(SIGTERM, SIG_DFL);
    body();
    return std::nullopt;
  }
  command words{COMM_BIN_DIR "/comm-run", "-n", std::to_string(options.ranks)};
  if (options.keep_going) words.emplace_back("--keep-going");
  words = words + options.wrapper +
          command{std::filesystem::read_symlink("/proc/self/exe"), "--minimal", "--no-skip",
                  filter_for(doctest::getContextOptions()->currentTest->m_name)};
  process_options setup{options.environment, {}, std::chrono::seconds{120}};
  setup.environment[rank_marker] = "1";
  const outcome result = run(words, setup);
  INFO(result);
  CHECK(std::ranges::count(lines_of(result.out), passed_line) == options.survivors.value_or(options.ranks));
  if (!options.survivors) CHECK(result.status == 0);
  check_no_fault(result);
  return result;
}

std::optional<outcome> in_job(const ranks_options& options, const std::function<void(team)>& body) {
  return in_processes(options, [&] {
    job rank;
    body(rank.team());
    CHECK(rank.finish().message() == "");
  });
}

void die() {
  std::raise(SIGKILL);
  std::abort();
}

std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> data(size);
  std::byte* const start = data.data();
  std::uint64_t word = seed;
  for (std::size_t at = 0; at < size; at += sizeof word) {
    word = word * 6364136223846793005 + 1442695040888963407;
    const std::uint64_t mixed = word ^ word >> 32;
    std::memcpy(start + at, &mixed, std::min(sizeof mixed, size - at));
  }
  return data;
}

}  // namespace comm::test
