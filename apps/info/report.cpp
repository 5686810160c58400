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

std::string describe(const transport_entry& entry) {
  const auto& facts = entry.facts;
  return json::object({{"name", json::text(facts.name)},
                       {"in_use", entry.in_use ? "true" : "false"},
                       {"problem", json::text_or_null(entry.problem)},
                       {"abilities", json::texts(abilities_of(facts))},
                       {"max_frame", std::to_string(facts.max_frame)},
                       {"latency_ns", std::to_string(facts.latency.count())},
                       {"bytes_per_second", std::to_string(static_cast<std::uint64_t>(facts.bytes_per_second))},
                       {"details", json::text(facts.details)}});
}

std::string describe(const setting_entry& entry) {
  return json::object({{"name", json::text(entry.present.name)},
                       {"value", json::text(entry.present.value)},
                       {"default", json::text(entry.default_value)},
                       {"allowed", json::text(entry.present.allowed)},
                       {"meaning", json::text(entry.present.meaning)}});
}

std::string describe(const route_entry& entry) {
  return json::object({{"from", std::to_string(entry.from)},
                       {"to", std::to_string(entry.to)},
                       {"link", json::text_or_null(entry.route.link)},
                       {"memory", json::text_or_null(entry.route.memory)},
                       {"refused", json::texts(entry.route.refusals)}});
}

template <class Entry>
std::string json_lines(const std::vector<Entry>& entries) {
  row items;
  for (const auto& each : entries) items.push_back("\n    " + describe(each));
  return "[" + joined(items, ",") + "\n  ]";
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
  out << "{\n  \"version\": " << json::text(std::string{comm::version()}) << ",\n  \"ranks\": " << all.ranks
      << ",\n  \"transports\": " << json_lines(all.transports) << ",\n  \"queue_limits\": "
      << json::object({{"depth", std::to_string(all.queues.depth)},
                       {"message_size", std::to_string(all.queues.message_size)},
                       {"queues", std::to_string(all.queues.queues)},
                       {"bytes_per_user", std::to_string(all.queues.bytes_per_user)}})
      << ",\n  \"settings\": " << json_lines(all.settings) << ",\n  \"routes\": " << json_lines(all.routes) << "\n}\n";
}

}  // namespace app
