// comm-info: transports, limits and settings; as a job, also each pair's route.
#include <algorithm>
#include <sstream>

#include <comm/job.hpp>
#include <comm/report.hpp>

#include "command_line.hpp"
#include "info/report.hpp"
#include "standard_output.hpp"

namespace {

/// Opens a transport that the job does not use, in a worker of its own that listens on loopback only.
app::transport_entry try_transport(const std::string& name, comm::settings config) {
  config.transports = {name};
  config.interfaces = {"lo"};
  try {
    return {comm::transports_of(comm::worker{config}).back()};
  } catch (const comm::error& problem) {
    return {{name}, false, problem.what()};
  }
}

std::vector<app::transport_entry> survey_transports(const comm::team& team) {
  const auto open = comm::transports_of(team);
  std::vector<app::transport_entry> all;
  for (const auto& name : comm::transport_names()) {
    const auto found = std::ranges::find(open, name, &comm::transport_info::name);
    all.push_back(found != open.end() ? app::transport_entry{*found, true} : try_transport(name, team.config()));
  }
  return all;
}

std::vector<app::setting_entry> survey_settings(const comm::settings& config) {
  const auto defaults = comm::settings{}.list();
  std::vector<app::setting_entry> all;
  for (auto& each : config.list()) all.push_back({std::move(each), defaults[all.size()].value});
  return all;
}

/// One line each: the link, the memory, and the refusals.
comm::buffer encode(const comm::route_info& route) {
  std::string text = route.link + '\n' + route.memory + '\n';
  for (const auto& each : route.refusals) text += each + '\n';
  return comm::buffer::adopt(std::move(text));
}

comm::route_info decode(const comm::buffer& message) {
  std::istringstream lines{std::string{message.text()}};
  comm::route_info route;
  std::getline(std::getline(lines, route.link), route.memory);
  for (std::string line; std::getline(lines, line);) route.refusals.push_back(line);
  return route;
}

/// Gives all routes on rank 0, and none elsewhere.
std::vector<app::route_entry> gather_routes(const comm::team& team) {
  std::vector<comm::request> sends;
  for (int to = 0; to < team.size(); ++to)
    if (to != team.rank()) sends.push_back(team.send(0, to, encode(comm::route_to(team, to))).start());
  std::vector<app::route_entry> all;
  for (int from = 0; team.rank() == 0 && from < team.size(); ++from)
    for (int to = 0; to < team.size(); ++to)
      if (to != from) all.push_back({from, to, decode(team.recv(from, to).start().wait().data)});
  comm::wait_all(sends);
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App program{"Lists libcomm's transports, limits and settings. Run as a job, it adds each pair's route.",
                   "comm-info"};
  bool as_json = false;
  program.add_flag("--json", as_json, "Print one JSON object");
  app::parse(program, argc, argv);
  try {
    comm::job job;
    const comm::team team = job.team();
    auto routes = gather_routes(team);
    if (team.rank() == 0) {
      const app::report all{team.size(), survey_transports(team), comm::queue_limits::of_system(),
                            survey_settings(team.config()), std::move(routes)};
      (as_json ? app::print_json : app::print_text)(std::cout, all);
      app::flush_standard_output();
    }
    return job.finish().ok() ? 0 : 1;
  } catch (const comm::error& problem) {
    comm::report_once(std::string{"comm-info: "} + problem.what());
    return 1;
  }
}
