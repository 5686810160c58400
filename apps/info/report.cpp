#include "info/report.hpp"

#include <array>
#include <cstdio>
#include <iomanip>
#include <sstream>

namespace app {
namespace {

using row = std::vector<std::string>;

void print_table(std::ostream& out, const std::string& title, const std::vector<row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const row& each : rows)
    for (std::size_t i = 0; i < each.size(); ++i) widths[i] = std::max(widths[i], each[i].size());
  out << '\n' << title << '\n';
  for (const row& each : rows) {
    std::string line;
    for (std::size_t i = 0; i < each.size(); ++i) line += "  " + each[i] + std::string(widths[i] - each[i].size(), ' ');
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

std::string joined(const row& items, const std::string& separator) {
  std::string text;
  for (const auto& each : items) text += (text.empty() ? "" : separator) + each;
  return text;
}

std::string or_dash(const std::string& text) {
  return text.empty() ? "-" : text;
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

std::string json(const std::string& text) {
  std::string result = "\"";
  for (const char letter : text) {
    std::array<char, 8> escaped{letter};
    if (const auto code = static_cast<unsigned char>(letter); code < ' ' || letter == '"' || letter == '\\')
      std::snprintf(escaped.data(), escaped.size(), "\\u%04x", code);
    result += escaped.data();
  }
  return result + '"';
}

std::string json_or_null(const std::string& text) {
  return text.empty() ? "null" : json(text);
}

std::string json(const row& texts) {
  row items;
  for (const auto& each : texts) items.push_back(json(each));
  return "[" + joined(items, ", ") + "]";
}

std::string object(const std::vector<std::pair<std::string, std::string>>& fields) {
  row items;
  for (const auto& [name, value] : fields) items.push_back(json(name) + ": " + value);
  return "{" + joined(items, ", ") + "}";
}

std::string json(const transport_entry& entry) {
  const auto& facts = entry.facts;
  return object({{"name", json(facts.name)},
                 {"in_use", entry.in_use ? "true" : "false"},
                 {"problem", json_or_null(entry.problem)},
                 {"abilities", json(abilities_of(facts))},
                 {"max_frame", std::to_string(facts.max_frame)},
                 {"latency_ns", std::to_string(facts.latency.count())},
                 {"bytes_per_second", std::to_string(static_cast<std::uint64_t>(facts.bytes_per_second))},
                 {"details", json(facts.details)}});
}

std::string json(const setting_entry& entry) {
  return object({{"name", json(entry.present.name)},
                 {"value", json(entry.present.value)},
                 {"default", json(entry.default_value)},
                 {"allowed", json(entry.present.allowed)},
                 {"meaning", json(entry.present.meaning)}});
}

std::string json(const route_entry& entry) {
  return object({{"from", std::to_string(entry.from)},
                 {"to", std::to_string(entry.to)},
                 {"link", json_or_null(entry.route.link)},
                 {"memory", json_or_null(entry.route.memory)},
                 {"refused", json(entry.route.refusals)}});
}

template <class Entry>
std::string json_lines(const std::vector<Entry>& entries) {
  row items;
  for (const auto& each : entries) items.push_back("\n    " + json(each));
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
  out << "{\n  \"version\": " << json(std::string{comm::version()}) << ",\n  \"ranks\": " << all.ranks
      << ",\n  \"transports\": " << json_lines(all.transports) << ",\n  \"queue_limits\": "
      << object({{"depth", std::to_string(all.queues.depth)},
                 {"message_size", std::to_string(all.queues.message_size)},
                 {"queues", std::to_string(all.queues.queues)},
                 {"bytes_per_user", std::to_string(all.queues.bytes_per_user)}})
      << ",\n  \"settings\": " << json_lines(all.settings) << ",\n  \"routes\": " << json_lines(all.routes) << "\n}\n";
}

}  // namespace app
