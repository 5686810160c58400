#include "info/report.hpp"

#include <iomanip>
#include <sstream>

#include "json.hpp"
#include "table.hpp"

namespace app {
namespace {

void print_table(std::ostream& out, const std::string& title, const std::vector<row>& rows) {
  out << '\n' << title << '\n';
  for (const auto& line : table_lines(rows)) out << "  " << line << '\n';
}

std::string with_unit(double value, const char* unit) {
  std::ostringstream text;
  text << std::setprecision(4) << value << ' ' << unit;
  return text.str();
}

row abilities_of(const comm::transport_info& facts) {
  row all;
  if (facts.max_frame != 0) all.emplace_back("messages");
  if (facts.remote_memory) all.emplace_back("remote memory");
  if (facts.shared_buffers) all.emplace_back("shared buffers");
  return all;
}

row row_of(const transport_entry& entry) {
  const auto& facts = entry.facts;
  if (!entry.problem.empty()) return {facts.name, "unavailable", "-", "-", "-", "-", entry.problem};
  return {facts.name,
          entry.in_use ? "in use" : "available",
          joined(abilities_of(facts), ", "),
          facts.max_frame != 0 ? std::to_string(facts.max_frame) : "-",
          with_unit(static_cast<double>(facts.latency.count()) / 1e3, "us"),
          with_unit(facts.bytes_per_second / 1e9, "GB/s"),
          facts.details};
}

json describe_transport(const transport_entry& entry) {
  const auto& facts = entry.facts;
  return {{"name", facts.name},
          {"in_use", entry.in_use},
          {"problem", or_null(entry.problem)},
          {"abilities", abilities_of(facts)},
          {"max_frame", facts.max_frame},
          {"latency_ns", facts.latency.count()},
          {"bytes_per_second", static_cast<std::uint64_t>(facts.bytes_per_second)},
          {"details", facts.details}};
}

json describe_setting(const setting_entry& entry) {
  return {{"name", entry.present.name},
          {"value", entry.present.value},
          {"default", entry.default_value},
          {"allowed", entry.present.allowed},
          {"meaning", entry.present.meaning}};
}

json describe_route(const route_entry& entry) {
  return {{"from", entry.from},
          {"to", entry.to},
          {"link", or_null(entry.route.link)},
          {"memory", or_null(entry.route.memory)},
          {"refused", entry.route.refusals}};
}

}  // namespace

void print_text(std::ostream& out, const report& all) {
  out << "libcomm " << comm::version() << '\n';
  std::vector<row> rows{{"NAME", "STATE", "ABILITIES", "FRAME", "LATENCY", "BANDWIDTH", "DETAILS"}};
  for (const auto& each : all.transports) rows.push_back(row_of(each));
  print_table(out, "Transports (latency and bandwidth are estimates; set them with COMM_LATENCY and COMM_BANDWIDTH)",
              rows);

  print_table(out, "Limits of named queues",
              {{"depth", std::to_string(all.queues.depth), "fs.mqueue.msg_max"},
               {"bytes in a message", std::to_string(all.queues.message_size), "fs.mqueue.msgsize_max"},
               {"queues", std::to_string(all.queues.queues), "fs.mqueue.queues_max"},
               {"bytes for one user", std::to_string(all.queues.bytes_per_user), "ulimit -q"}});

  rows = {{"NAME", "VALUE", "DEFAULT", "MEANING"}};
  for (const auto& [present, default_value] : all.settings)
    rows.push_back({present.name, or_dash(present.value), or_dash(default_value), present.meaning});
  print_table(out, "Settings", rows);

  if (all.routes.empty()) return;
  rows = {{"RANKS", "LINK", "MEMORY", "REFUSED"}};
  for (const auto& [from, to, route] : all.routes)
    rows.push_back({std::to_string(from) + " -> " + std::to_string(to), or_dash(route.link), or_dash(route.memory),
                    joined(route.refusals, "; ")});
  print_table(out, "Routes", rows);
}

void print_json(std::ostream& out, const report& all) {
  const json object{{"version", comm::version()},
                    {"ranks", all.ranks},
                    {"transports", array_of(all.transports, describe_transport)},
                    {"queue_limits",
                     {{"depth", all.queues.depth},
                      {"message_size", all.queues.message_size},
                      {"queues", all.queues.queues},
                      {"bytes_per_user", all.queues.bytes_per_user}}},
                    {"settings", array_of(all.settings, describe_setting)},
                    {"routes", array_of(all.routes, describe_route)}};
  out << to_text(object, /*indent=*/2) << '\n';
}

}  // namespace app
