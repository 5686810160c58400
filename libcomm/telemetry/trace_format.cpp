#include "libcomm/telemetry/trace_format.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include <nlohmann/json.hpp>

#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using json = nlohmann::ordered_json;
using std::chrono::nanoseconds;

/// The header line lacks these brackets, which are in the trailer.
constexpr std::string_view closing_brackets = "]}";

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

double microseconds(nanoseconds time) {
  return static_cast<double>(std::max<std::int64_t>(time.count(), 0)) / 1000;
}

std::string hexadecimal(std::uint64_t number) {
  std::array<char, 18> text{'0', 'x'};
  return {text.data(), std::to_chars(text.data() + 2, text.data() + text.size(), number, 16).ptr};
}

/// Reuses the string that `value` holds, where plain assignment would allocate another.
void set_text(json& value, std::string_view text) {
  if (auto* held = value.get_ptr<std::string*>())
    held->assign(text);
  else
    value = text;
}

template <class Number>
std::optional<Number> number_in(const json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string()) return std::nullopt;
  return parse_number<Number>(found->get_ref<const std::string&>());
}

void fill(json& object, const trace_event::metadata& details) {
  set_text(object["args"]["name"], details.name);
}

void fill(json& object, const trace_event::slice& details) {
  object["dur"] = microseconds(details.length);
}

void fill(json& object, const trace_event::message& details) {
  object["dur"] = microseconds(trace_event::message::width);
  json& args = object["args"];
  args["peer"] = details.peer;
  args["bytes"] = details.size;
  if (!details.tag) args.erase("tag");
  if (!details.actor) args.erase("actor");
  if (details.tag) set_text(args["tag"], std::to_string(*details.tag));
  if (details.actor) set_text(args["actor"], std::to_string(*details.actor));
}

void fill(json& object, const trace_event::flow& details) {
  set_text(object["cat"], "comm");
  set_text(object["bp"], "e");
  set_text(object["id"], hexadecimal(details.id));
}

void fill(json& object, const trace_event::async& details) {
  set_text(object["cat"], "comm");
  set_text(object["id2"]["local"], hexadecimal(details.id));
  if (details.peer)
    object["args"]["peer"] = *details.peer;
  else
    object.erase("args");
}

}  // namespace

std::string trace_header::encode() const {
  // 64-bit numbers are strings, because viewers read JSON numbers as doubles.
  std::string line = dump({{"otherData",
                            {{"libcomm_job", std::to_string(job)},
                             {"host", std::to_string(host)},
                             {"steady_ns", std::to_string(steady_time.count())},
                             {"unix_ns", std::to_string(unix_time.count())}}},
                           {"displayTimeUnit", "ns"},
                           {"traceEvents", json::array()}});
  line.resize(line.size() - closing_brackets.size());
  return line + '\n' + dump({{"ph", "M"}, {"pid", 1}, {"name", "process_sort_index"}, {"args", {{"sort_index", 0}}}});
}

std::optional<trace_header> trace_header::decode(std::string_view line) {
  const json document = json::parse(std::string{line}.append(closing_brackets), nullptr, /*allow_exceptions=*/false);
  const auto fields = document.find("otherData");
  if (fields == document.end()) return std::nullopt;
  const auto job = number_in<std::uint64_t>(*fields, "libcomm_job");
  const auto host = number_in<std::uint64_t>(*fields, "host");
  const auto steady_ns = number_in<std::int64_t>(*fields, "steady_ns");
  const auto unix_ns = number_in<std::int64_t>(*fields, "unix_ns");
  if (!job || !host || !steady_ns || !unix_ns) return std::nullopt;
  return trace_header{*job, *host, nanoseconds{*steady_ns}, nanoseconds{*unix_ns}};
}

/// One JSON object for each kind of event. Overwriting its values is much cheaper than building a new object.
struct trace_encoder::object_cache {
  std::array<json, std::variant_size_v<trace_event::details_type>> by_kind;
};

trace_encoder::trace_encoder() : cache_{std::make_unique<object_cache>()} {}
trace_encoder::~trace_encoder() = default;

void trace_encoder::append(const trace_event& event, std::string& out) {
  json& object = cache_->by_kind[event.details.index()];
  set_text(object["ph"], {&event.phase, 1});
  set_text(object["name"], event.name);
  object["pid"] = event.process;
  object["tid"] = event.process;
  object["ts"] = microseconds(event.time);
  std::visit([&](const auto& details) { fill(object, details); }, event.details);
  const std::string text = dump(object);
  out.append(trace_separator).append(text);
}

}  // namespace comm::detail
