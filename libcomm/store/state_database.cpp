#include "libcomm/store/state_database.hpp"

#include "libcomm/store/store_format.hpp"

namespace comm::detail {
namespace {

using sqlite::connection;
using std::chrono::steady_clock;
using store_format::checksum;

/// How long the ranks of a job that was just killed may take to end.
constexpr auto takeover_patience = std::chrono::seconds{2};

std::uint64_t job_of(connection& database) {
  sqlite::statement select{database, "SELECT job FROM store"};
  auto rows = select.query();
  if (!rows.next()) throw store_damage(database.path(), "it names no job");
  return rows.number(0);
}

/// The first rank chooses, and the others follow. WAL needs memory that all of them share.
void choose_journal(connection& database, const store_options& options, bool is_first) {
  const bool has_wal = database.execute("PRAGMA journal_mode") == "wal";
  if (!is_first && has_wal && options.spans_hosts)
    throw error{errc::mismatch,
                "the store " + database.path() + " was opened for one host, but this rank uses it from several"};
  if (is_first ? !options.spans_hosts : has_wal) {
    if (database.execute("PRAGMA journal_mode = WAL") == "wal") return;
  }
  // Unlike the removal of a journal, its truncation is synced.
  if (database.execute("PRAGMA journal_mode = TRUNCATE") != "truncate")
    throw error{errc::system, "cannot give the store " + database.path() + " a rollback journal"};
}

/// Epochs of different jobs are unrelated.
void take_over(connection& database, std::uint64_t job) {
  database.execute("BEGIN IMMEDIATE");
  sqlite::statement{database, "UPDATE store SET job = ?"}.run(job);
  database.execute("DELETE FROM shards");
  database.execute("COMMIT");
}

}  // namespace

state_database::state_database(const store_options& options, const lock_wait& wait)
    : job_{options.job},
      directory_{options.directory, wait},
      database_{join(options, wait)},
      store_id_{store_format::read_store_id(*database_)} {
  if (options.verifies) store_format::verify(*database_);
}

std::unique_ptr<connection> state_database::try_to_join(const store_options& options, const lock_wait& wait) {
  const bool is_first = directory_.enter();
  if (is_first)
    directory_.ensure_database([&](const std::string& path) {
      connection draft{path, connection::mode::create, wait};
      store_format::create(draft, job_);
    });
  else if (!directory_.has_database())
    return nullptr;  // the other user is being killed before it has made one
  auto database = std::make_unique<connection>(directory_.database_path(), connection::mode::existing, wait);
  store_format::check_identity(*database);
  const bool is_ours = job_of(*database) == job_;
  if (!is_first && !is_ours) return nullptr;
  for (const char* setting : {"synchronous = FULL", "temp_store = MEMORY", "journal_size_limit = 16777216"})
    database->execute(std::string{"PRAGMA "} + setting);
  choose_journal(*database, options, is_first);
  if (!is_ours) take_over(*database, job_);
  return database;
}

std::unique_ptr<connection> state_database::join(const store_options& options, const lock_wait& wait) {
  for (const auto deadline = steady_clock::now() + takeover_patience;;) {
    {
      // Leave before the turn passes on, or the next process would take this one for a running job.
      const auto turn = directory_.take_turn();
      try {
        if (auto database = try_to_join(options, wait)) return database;
      } catch (...) {
        directory_.leave();
        throw;
      }
      directory_.leave();
    }
    if (steady_clock::now() >= deadline)
      throw error{errc::already_exists, "the store in " + directory_.path() +
                                            " is in use by another job; end that job, or choose another directory"};
    if (!wait.pause(1000)) throw lock_wait::cancellation(directory_.path());
  }
}

void state_database::begin_reading() {
  begin_reading_.run();
}

void state_database::begin_writing() {
  stored_kinds_.clear();
  epochs_.clear();
  {
    const auto turn = directory_.take_turn();
    begin_writing_.run();
  }
  // The lock that keeps other jobs out is lost if its file is removed, or if a file server forgets it.
  if (auto rows = select_job_.query(); !rows.next() || rows.number(0) != job_)
    throw error{errc::already_exists, "another job has taken over the store in " + directory_.path()};
}

void state_database::commit() {
  commit_.run();
}

void state_database::roll_back() noexcept {
  database_->roll_back();
}

std::optional<std::string> state_database::stored_layout(const std::string& kind) {
  if (!select_any_state_.query(kind).next()) return std::nullopt;
  auto rows = select_layout_.query(kind);
  if (!rows.next() || checksum({bytes_of_text(kind), rows.blob(0)}) != rows.number(1))
    throw store_format::damaged_kind(*database_, bytes_of_text(kind));
  return text_of(rows.blob(0));
}

store_queue::kind_info state_database::add_kind(const std::string& kind, const std::string& layout) {
  return {store_id_, layouts_[kind] = stored_layout(kind).value_or(layout)};
}

status state_database::check_sizes(const std::string& key, std::size_t state_size) const {
  if (key.size() <= longest_key && state_size <= largest_state) return {};
  return {errc::invalid_argument,
          "the store in " + directory_.path() + " takes " +
              (key.size() > longest_key ? "keys of up to 4 KiB, not of " + std::to_string(key.size())
                                        : "states of up to 512 MiB, not of " + std::to_string(state_size)) +
              " bytes"};
}

status state_database::read(const std::string& kind, const std::string& key, std::optional<bytes>& state) {
  state.reset();
  if (status fits = check_sizes(key, 0); !fits.ok()) return fits;
  auto rows = select_state_.query(kind, key);
  if (!rows.next()) return {};
  const bytes_view found = rows.blob(1);
  if (checksum({bytes_of_text(kind), bytes_of_text(key), found}) != rows.number(0))
    return store_format::damaged_state(*database_, bytes_of_text(kind), bytes_of_text(key)).status();
  state.emplace(found.begin(), found.end());
  return {};
}

status state_database::write(const state_change& change) {
  const auto layout = layouts_.find(change.kind);
  if (layout == layouts_.end())
    return {errc::invalid_argument,
            "the kind '" + change.kind + "' was not added to the store in " + directory_.path()};
  status outcome = check_sizes(change.key, change.state ? change.state->size() : 0);
  if (outcome.ok()) outcome = store_layout(change.kind, layout->second);
  if (outcome.ok()) outcome = raise_epoch(change.shard, change.epoch);
  if (!outcome.ok()) return outcome;
  if (change.state) {
    const bytes_view state = *change.state;
    put_state_.run(change.kind, change.key, checksum({bytes_of_text(change.kind), bytes_of_text(change.key), state}),
                   state);
  } else {
    erase_state_.run(change.kind, change.key);
  }
  return {};
}

status state_database::store_layout(const std::string& kind, const std::string& layout) {
  if (stored_kinds_.contains(kind)) return {};
  const auto stored = stored_layout(kind);
  if (stored && *stored != layout)
    return {errc::mismatch,
            "another rank has stored states of '" + kind + "' with another layout in " + directory_.path()};
  if (!stored) put_layout_.run(kind, layout, checksum({bytes_of_text(kind), bytes_of_text(layout)}));
  stored_kinds_.insert(kind);
  return {};
}

status state_database::raise_epoch(std::uint32_t shard, std::uint64_t epoch) {
  if (!epochs_.contains(shard)) {
    auto rows = select_epoch_.query(shard);
    epochs_[shard] = rows.next() ? rows.number(0) : 0;
  }
  std::uint64_t& highest = epochs_[shard];
  if (epoch < highest)
    return {errc::refused, "shard " + std::to_string(shard) + " of the store in " + directory_.path() +
                               " has been written in epoch " + std::to_string(highest) + ", so a write of epoch " +
                               std::to_string(epoch) + " is refused"};
  if (epoch > highest) put_epoch_.run(shard, epoch);
  highest = epoch;
  return {};
}

}  // namespace comm::detail
