// Real processes for tests. Every wait has a deadline, and nothing outlives its owner.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "libcomm/os/descriptor.hpp"

namespace comm::test {

using command = std::vector<std::string>;

/// `a`, then `b`.
command operator+(command a, const command& b);

struct process_options {
  /// Added to the test's own variables.
  std::map<std::string, std::string> environment;
  /// The start of standard input.
  std::string input;
  /// For the process's whole life. A wait that passes it kills the process and throws, with the output so far.
  std::chrono::milliseconds deadline = std::chrono::seconds{60};
};

struct outcome {
  /// The exit code, or 128 plus the signal.
  int status = 0;
  std::string out;
  std::string err;
};

/// For `INFO(result)`.
std::ostream& operator<<(std::ostream& stream, const outcome& result);

/// A program in the background, in a process group of its own that the destructor kills.
/// Its input and output move only during the waits.
class process {
public:
  explicit process(const command& words, const process_options& options = {});
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  [[nodiscard]] int pid() const noexcept { return pid_; }
  void signal(int number) const;
  /// Returns when the pipe has taken all of `text`, or its reader has gone.
  void write(std::string_view text);
  void close_input();

  /// Gives the first line of standard output that contains `text` and that no earlier call gave, without its
  /// newline. Throws if the output ends first.
  std::string wait_for_line(std::string_view text = {});
  /// The same for standard error.
  std::string wait_for_error_line(std::string_view text = {});
  /// Ends the input, waits for the exit, and gives all the output.
  outcome wait();

private:
  struct stream {
    detail::descriptor pipe;
    std::string text;
    std::size_t scanned = 0;
    std::vector<std::string> unclaimed;

    bool read_some();
    std::optional<std::string> claim_line(std::string_view wanted);
  };

  std::string wait_for_line_of(stream& source, std::string_view text);
  void pump_until(const std::string& goal, const std::function<bool()>& reached);
  void feed();
  [[noreturn]] void give_up(const std::string& why) const;

  std::string name_;
  std::chrono::steady_clock::time_point deadline_;
  int pid_ = -1;
  detail::descriptor exit_notice_;
  std::optional<int> status_;
  detail::descriptor input_;
  std::string unsent_;
  std::size_t sent_ = 0;
  stream out_;
  stream err_;
};

/// Runs a program to its end.
outcome run(const command& words, const process_options& options = {});

/// A new, empty directory, removed with all in it.
class scratch_directory {
public:
  scratch_directory();
  scratch_directory(const scratch_directory&) = delete;
  scratch_directory& operator=(const scratch_directory&) = delete;
  ~scratch_directory();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const { return path_ / name; }
  /// Makes a file and gives its path.
  std::string write(std::string_view name, std::string_view content) const;

private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& file);
std::vector<std::string> lines_of(std::string_view text);
std::vector<std::string> sorted_lines_of(std::string_view text);
bool contains(std::string_view text, std::string_view part);

/// Polls for what gives no event. False if it did not come about in time.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds deadline = std::chrono::seconds{30});

/// The state letter of /proc/PID/stat, such as 'T' for stopped; 'X' when there is no such process.
char process_state(int pid);
/// Whether the process is gone or a zombie.
bool has_ended(int pid);

}  // namespace comm::test
