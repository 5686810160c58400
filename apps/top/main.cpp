// comm-top: the user's running jobs, live.
#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

#include "command_line.hpp"
#include "standard_output.hpp"
#include "top/views.hpp"

namespace {

using namespace std::chrono_literals;

/// Rates need two samples.
constexpr auto first_interval = 250ms;
constexpr auto interval = 1s;

struct flags {
  bool once = false;
  bool as_json = false;
};

/// Redraws the screen in place. It changes no terminal mode, so Ctrl-C needs no cleanup.
void draw(const app::sample& now, const winsize& window) {
  const std::size_t height = window.ws_row - 1U;
  auto lines = app::text_view(now, app::tables::ranks_and_peers);
  if (const std::size_t all = lines.size(); all > height) {
    if (now.found.jobs.size() > 1) lines = app::text_view(now, app::tables::ranks);
    lines.resize(std::min(lines.size(), height - 1));
    lines.push_back("(" + std::to_string(all - lines.size()) + " more lines: comm-top --once prints all)");
  }
  std::cout << "\033[H";
  for (const auto& line : lines) std::cout << line.substr(0, window.ws_col - 1U) << "\033[K\n";
  std::cout << "\033[J";
}

void show(const app::sample& now, const flags& chosen) {
  const auto [once, as_json] = chosen;
  winsize window{};
  if (as_json) {
    std::cout << app::json_view(now) << '\n';
  } else if (!once && ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 2 && window.ws_col > 1) {
    draw(now, window);
  } else {
    for (const auto& line : app::text_view(now, app::tables::ranks_and_peers)) std::cout << line << '\n';
    if (!once) std::cout << '\n';
  }
  app::flush_standard_output();
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App program{"Shows your running jobs on this host, and what their ranks wait for. Ctrl-C ends it.", "comm-top"};
  flags chosen;
  program.add_flag("--once", chosen.once, "Print one picture, and exit");
  program.add_flag("--json", chosen.as_json, "Print each picture as a JSON object on one line");
  app::parse(program, argc, argv);
  try {
    app::sample now;
    for (auto pause = now.found.jobs.empty() ? 0ms : first_interval;; pause = interval) {
      std::this_thread::sleep_for(pause);
      now = app::sample{&now};
      show(now, chosen);
      if (chosen.once) return 0;
    }
  } catch (const comm::error& problem) {
    std::cerr << "comm-top: " << problem.what() << '\n';
    return 1;
  }
}
