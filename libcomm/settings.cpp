#include <comm/settings.hpp>

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "libcomm/log.hpp"
#include "libcomm/units.hpp"

namespace comm {
namespace {

using namespace detail;
using names = std::vector<std::string>;

struct field {
  std::string name;
  std::string meaning;
  std::string allowed;
  std::function<bool(settings&, std::string_view)> parse;
  std::function<std::string(const settings&)> print;
};

template <class T, class Parse, class Print>
field make_field(const char* name, const char* meaning, T settings::*member, std::string allowed, Parse parse,
                 Print print) {
  return {std::string{"COMM_"} + name, meaning, std::move(allowed),
          [=](settings& target, std::string_view text) {
            const std::optional<T> value = parse(text);
            if (value) target.*member = *value;
            return value.has_value();
          },
          [=](const settings& source) -> std::string { return print(source.*member); }};
}

field size_field(const char* name, std::size_t settings::*member, std::size_t low, std::size_t high,
                 const char* meaning) {
  const bool may_be_off = high == settings::never;
  auto allowed =
      may_be_off ? "a size such as 64K, or off" : "a size from " + format_size(low) + " to " + format_size(high);
  const auto parse = [=](std::string_view text) -> std::optional<std::size_t> {
    const auto value = folded(text) == "off" ? settings::never : parse_size(text);
    return value && *value >= low && *value <= high ? value : std::nullopt;
  };
  return make_field(name, meaning, member, std::move(allowed), parse,
                    [](std::size_t value) { return value == settings::never ? "off" : format_size(value); });
}

field time_field(const char* name, any_duration settings::*member, duration low, const char* meaning) {
  const auto parse = [=](std::string_view text) {
    const auto value = parse_duration(text);
    return value && *value >= low ? value : std::nullopt;
  };
  return make_field(name, meaning, member, "a time from " + format_duration(low) + " up, in ns, us, ms, s, min or h",
                    parse, format_duration);
}

template <class T>
field choice_field(const char* name, T settings::*member, const names& choices, const char* meaning) {
  const auto parse = [=](std::string_view text) -> std::optional<T> {
    const auto found = std::find(choices.begin(), choices.end(), folded(text));
    if (found == choices.end()) return std::nullopt;
    return static_cast<T>(found - choices.begin());
  };
  const auto print = [=](T value) {
    const auto index = static_cast<std::size_t>(value);
    return index < choices.size() ? choices[index] : std::to_string(index);
  };
  return make_field(name, meaning, member, "one of " + joined(choices, ", "), parse, print);
}

/// `clean` gives an item's normal form, or nothing if it is bad.
template <class Clean>
field list_field(const char* name, names settings::*member, const std::string& allowed, Clean clean,
                 const char* meaning) {
  const auto parse = [=](std::string_view text) -> std::optional<names> {
    names items;
    for (const auto& item : split_list(text)) {
      items.push_back(clean(item));
      if (items.back().empty()) return std::nullopt;
    }
    return items;
  };
  return make_field(name, meaning, member, allowed, parse, [](const names& items) { return joined(items, ","); });
}

field text_field(const char* name, std::string settings::*member, const char* meaning) {
  return make_field(name, meaning, member, "a name", trimmed, std::identity{});
}

/// CMake takes them from the calls of comm_driver().
names driver_names() {
  return split_list(COMM_DRIVER_NAMES);
}

std::string driver_name(std::string_view text) {
  const auto name = folded(text);
  return std::ranges::count(driver_names(), name) != 0 ? name : "";
}

/// "a, b and c"
std::string enumerated(names items) {
  if (items.size() < 2) return joined(items, "");
  const std::string last = std::move(items.back());
  items.pop_back();
  return joined(items, ", ") + " and " + last;
}

template <auto Parse>
std::string estimate(std::string_view text) {
  const auto colon = text.find(':');
  if (colon == std::string_view::npos || driver_name(text.substr(0, colon)).empty()) return "";
  return Parse(text.substr(colon + 1)) ? folded(text) : "";
}

field thread_field() {
  const auto parse = [](std::string_view text) {
    const auto count = parse_size(text);
    return count && *count <= 1024 ? count : std::nullopt;
  };
  return make_field("THREADS", "threads of the pool; 0 is one per usable CPU", &settings::threads,
                    "a number from 0 to 1024", parse, [](std::size_t count) { return std::to_string(count); });
}

field hold_field() {
  const auto parse = [](std::string_view text) -> std::optional<std::optional<int>> {
    if (folded(text) == "off") return std::optional<int>{};
    const auto rank = parse_number<int>(folded(text));
    if (!rank || *rank < 0) return std::nullopt;
    return rank;
  };
  return make_field("HOLD", "the rank that prints its pid and waits for a debugger", &settings::hold, "a rank, or off",
                    parse, [](std::optional<int> rank) { return rank ? std::to_string(*rank) : "off"; });
}

const std::vector<field>& fields() {
  using namespace std::chrono_literals;
  using s = settings;
  constexpr std::size_t kib = 1024;
  constexpr std::size_t tib = std::size_t{1} << 40;
  static const std::vector<field> all{
      list_field("TRANSPORTS", &s::transports, "a list of " + enumerated(driver_names()), driver_name,
                 "the drivers that may be used; empty lets the library choose"),
      list_field("LATENCY", &s::latency, "a list such as shm:200ns,tcp:10us", estimate<parse_duration>,
                 "replaces drivers' latency estimates, which decide routes"),
      list_field("BANDWIDTH", &s::bandwidth, "a list such as cma:8G,tcp:1G", estimate<parse_size>,
                 "replaces drivers' estimates of bytes per second"),
      choice_field("DIRECT", &s::direct, {"off", "on"}, "off sends every call between libcomm's actors as mail"),
      choice_field("IDLE", &s::idle, {"adaptive", "spin", "yield", "sleep"}, "what a loop does when it has no work"),
      time_field("DESCRIPTOR_INTERVAL", &s::descriptor_interval, 0s, "how often a busy loop checks descriptors"),
      thread_field(),
      size_field("RENDEZVOUS_THRESHOLD", &s::rendezvous_threshold, 0, s::never,
                 "tagged messages of this size or more wait at the sender for their receive"),
      size_field("ZERO_COPY_THRESHOLD", &s::zero_copy_threshold, 0, s::never,
                 "data of this size or more may move by remote memory, and is not copied into mail"),
      choice_field("BULK", &s::bulk, {"auto", "read", "split", "copy"}, "how large data crosses within a host"),
      size_field("RING_SIZE", &s::ring_size, 16 * kib, 64 * kib * kib,
                 "the most bytes of one shared-memory ring, rounded up to a power of two"),
      size_field("TAG_BUDGET", &s::tag_budget, 4 * kib, tib, "unmatched tagged bytes that one peer may leave here"),
      size_field("MAIL_BUDGET", &s::mail_budget, 4 * kib, tib,
                 "unhandled mail that one peer may leave with one actor here"),
      size_field("BACKLOG_LIMIT", &s::backlog_limit, 4 * kib, tib,
                 "bytes that may wait here before senders of mail are held, or tagged sends to one peer fail"),
      size_field("MAIL_MEMORY", &s::mail_memory, 4 * kib, tib, "waiting mail at which the rank fails"),
      size_field("MAX_MAIL", &s::max_mail, 64 * kib, tib, "the largest single mail that is sent or accepted"),
      time_field("START_TIMEOUT", &s::start_timeout, 1ms, "how long ranks wait for each other at the start"),
      time_field("SILENCE_TIMEOUT", &s::silence_timeout, 2s, "how long a host may be silent before it is dead"),
      time_field("STALL_TIMEOUT", &s::stall_timeout, 1ms,
                 "how long a receive may be stuck behind a full budget of unmatched messages"),
      time_field("SHUTDOWN_TIMEOUT", &s::shutdown_timeout, 1ms, "how long the end of a job may make no progress"),
      choice_field("ENCRYPTION", &s::encryption, {"off", "on"}, "off sends data over tcp and ofi in clear"),
      list_field("INTERFACES", &s::interfaces, "a list of interface names or subnets", trimmed,
                 "the network interfaces that may be used; empty allows all"),
      text_field("OFI_PROVIDER", &s::ofi_provider, "the libfabric provider, such as verbs;ofi_rxm"),
      text_field("OFI_DEVICE", &s::ofi_device, "the NIC; empty lets each rank pick one"),
      choice_field("LOG", &s::log, {"off", "error", "warning", "info", "debug"}, "what is written to standard error"),
      text_field("TRACE", &s::trace, "the file for a timeline of the job, which Perfetto opens"),
      hold_field(),
  };
  return all;
}

/// Variables that say where a process stands in its job; the bootstrap reads them.
const names& placement_variables() {
  static const names all{"COMM_RANK",     "COMM_SIZE",     "COMM_RENDEZVOUS", "COMM_KEY",
                         "COMM_KEY_FILE", "COMM_LAUNCHER", "COMM_PLUGIN_DIR"};
  return all;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j)
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1] ? 1 : 0)}));
  }
  return row.back();
}

std::string nearest_name(std::string_view name) {
  names known = placement_variables();
  for (const auto& candidate : fields()) known.push_back(candidate.name);
  return std::ranges::min(known, {}, [&](const auto& other) { return edit_distance(folded(name), folded(other)); });
}

}  // namespace

status settings::set(std::string_view name, std::string_view value) {
  const auto found = std::ranges::find(fields(), name, &field::name);
  if (found == fields().end())
    return {errc::not_found, "there is no setting " + std::string{name} + "; did you mean " + nearest_name(name) + "?"};
  if (found->parse(*this, value)) return {};
  return {errc::invalid_argument,
          found->name + "=\"" + std::string{value} + "\" is not valid: expected " + found->allowed};
}

settings settings::from_environment() {
  settings result;
  names warnings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text{*entry};
    const auto equals = text.find('=');
    if (!text.starts_with("COMM_") || equals == std::string_view::npos) continue;
    const auto name = text.substr(0, equals);
    const auto value = text.substr(equals + 1);
    if (trimmed(value).empty() || std::ranges::count(placement_variables(), name) != 0) continue;
    const status outcome = result.set(name, value);
    if (outcome.code() == errc::not_found)
      warnings.push_back(outcome.message());
    else
      outcome.check();
  }
  // comm-run gives every rank the same variables, so one warning serves the job.
  const char* rank = std::getenv("COMM_RANK");
  if (std::getenv("COMM_LAUNCHER") == nullptr || rank == nullptr || std::string_view{rank} == "0")
    for (const auto& warning : warnings) logger{result.log, "libcomm"}.warning(warning);
  return result;
}

status settings::validate() const {
  settings scratch;
  for (const auto& candidate : fields())
    if (auto outcome = scratch.set(candidate.name, candidate.print(*this)); !outcome.ok()) return outcome;
  return {};
}

std::vector<settings::entry> settings::list() const {
  std::vector<entry> entries;
  for (const auto& f : fields()) entries.push_back({f.name, f.print(*this), f.allowed, f.meaning});
  return entries;
}

}  // namespace comm
