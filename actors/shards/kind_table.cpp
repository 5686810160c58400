#include "actors/shards/kind_table.hpp"

#include "actors/runtime/job_store.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Empty if they are alike. A kind without a state has no layout.
std::string state_difference(const std::string& theirs, const char* where, const known_kind& kind) {
  const std::string& ours = kind.declared->layout;
  if (theirs.empty() != ours.empty()) return "only one of the two has a state";
  return ours.empty() ? "" : layout_difference({theirs, where}, {ours, "in this program"});
}

status misfit(const known_kind& kind, const kind_declaration& first) {
  if (first.store_id != *kind.store_id)
    return {errc::mismatch, "its ranks do not all have the same directory (it must be one that all can see)"};
  const std::string difference = state_difference(first.layout, "on another rank", kind);
  return difference.empty() ? status{} : status{errc::mismatch, "its state differs between ranks: " + difference};
}

}  // namespace

known_kind& kind_table::find(std::string_view name) {
  if (const auto found = kinds_.find(name); found != kinds_.end()) return found->second;
  auto& entry = *kinds_.try_emplace(std::string{name}).first;
  const duration patience = port_.env().config.start_timeout;
  port_.run_after(patience, [this, &entry, patience] {
    if (entry.second.declared) return;
    settle(entry.first, entry.second,
           {errc::not_found,
            "it was not declared within " + format_duration(patience) + " (call comm::keyed on every rank)"});
  });
  return entry.second;
}

bool kind_table::exists(std::string_view name) const {
  const auto found = kinds_.find(name);
  return (found != kinds_.end() && found->second.declared) ||
         (!name.empty() && declaration_of(std::string{name}) != nullptr);
}

void kind_table::when_settled(std::string_view name, waiter then) {
  known_kind& kind = find(name);
  if (kind.outcome) return then(*kind.outcome);
  kind.waiters.push_back(std::move(then));
}

const kind_declaration* kind_table::declaration_of(const std::string& name) const {
  if (!port_.declarations) return nullptr;
  const auto found = port_.declarations->find(name);
  return found != port_.declarations->end() ? &found->second : nullptr;
}

// The way to an outcome

void kind_table::add(keyed_kind declared) {
  auto& [name, kind] = *kinds_.try_emplace(declared.options.name).first;
  kind.declared = std::move(declared);
  kind.outcome.reset();
  if (kind.options().directory.empty()) kind.store_id = 0;
  try {
    kind.first_state = first_state_of(*kind.declared, port_.home);
  } catch (const error& problem) {
    settle(name, kind, problem.status());
  }
  advance(name, kind);
}

void kind_table::on_entry() {
  for (auto& [name, kind] : kinds_)
    if (kind.declared) advance(name, kind);
}

void kind_table::advance(const std::string& name, known_kind& kind) {
  if (!port_.view) return;
  if (!kind.store_id && !kind.outcome) return open_store(name, kind);
  const kind_declaration* first = declaration_of(name);
  if (kind.outcome) return;
  if (first == nullptr) {
    if (!std::exchange(kind.is_submitted, true)) declare(name, *kind.store_id, kind.declared->layout);
    return;
  }
  kind.since = first->since;
  settle(name, kind, misfit(kind, *first));
}

void kind_table::open_store(const std::string& name, known_kind& kind) {
  if (kind.store != nullptr) return;
  const store_options options = job_store_in(kind.options().directory, port_.env());
  kind.store = &stores_.try_emplace(options.directory, options).first->second;
  kind.store->add_kind(name, kind.declared->layout,
                       [orders = port_.home.orders, name](const status& outcome, store_queue::kind_info info) {
                         tell(orders, msg::store_opened{name, outcome, std::move(info)});
                       });
}

void kind_table::on_opened(const msg::store_opened& news) {
  known_kind& kind = kinds_.at(news.kind);
  if (!news.outcome.ok()) return settle(news.kind, kind, news.outcome);
  if (const std::string difference = state_difference(news.info.layout, "in the store", kind); !difference.empty())
    return settle(news.kind, kind,
                  {errc::mismatch, kind.options().directory + " holds states of another type: " + difference});
  kind.store_id = news.info.store_id;
  advance(news.kind, kind);
}

void kind_table::declare(const std::string& name, std::uint64_t store_id, const std::string& layout) {
  byte_writer body;
  body.put_text(name);
  body.put(store_id);
  body.put_text(layout);
  port_.submit(command_kind::declare, body.take(), 0);
}

void kind_table::settle(const std::string& name, known_kind& kind, const status& outcome) {
  kind.outcome = status{outcome.code(), "rank " + std::to_string(port_.env().where.rank) +
                                            " cannot run the keyed actors \"" + name + "\": " + outcome.message()};
  for (const waiter& each : std::exchange(kind.waiters, {})) each(*kind.outcome);
  // Without shards no mail would get as far as the error. Any declaration makes them, and no kind has this name.
  if (!port_.shards && !std::exchange(has_asked_for_shards_, true)) declare("", 0, {});
  on_settled_(kind);
}

}  // namespace comm::detail
