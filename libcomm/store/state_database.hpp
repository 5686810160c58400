#pragma once

#include <map>
#include <set>

#include "libcomm/store/sqlite.hpp"
#include "libcomm/store/store_directory.hpp"
#include "libcomm/store/store_queue.hpp"

namespace comm::detail {

/// One rank's connection to the job's database. Its calls block, and throw `comm::error`; after that, call
/// `roll_back`. Results that concern one key only are given as a `status`, and leave the transaction intact.
class state_database {
public:
  static constexpr std::size_t longest_key = std::size_t{4} << 10;
  static constexpr std::size_t largest_state = std::size_t{512} << 20;

  state_database(const store_options& options, const lock_wait& wait);

  /// Lets many reads share one lock. End it with `roll_back`.
  void begin_reading();
  void begin_writing();
  void commit();
  void roll_back() noexcept;

  /// It writes nothing: the layout is stored with the kind's first state.
  store_queue::kind_info add_kind(const std::string& kind, const std::string& layout);
  status read(const std::string& kind, const std::string& key, std::optional<bytes>& state);
  /// Only after `begin_writing`.
  status write(const state_change& change);

private:
  /// Opens the database as a member of the job. Waits a while for another job to end.
  std::unique_ptr<sqlite::connection> join(const store_options& options, const lock_wait& wait);
  /// Null if another job uses it. Call it with the turn.
  std::unique_ptr<sqlite::connection> try_to_join(const store_options& options, const lock_wait& wait);
  /// Nothing if the kind has no states.
  std::optional<std::string> stored_layout(const std::string& kind);
  status store_layout(const std::string& kind, const std::string& layout);
  status raise_epoch(std::uint32_t shard, std::uint64_t epoch);
  [[nodiscard]] status check_sizes(const std::string& key, std::size_t state_size) const;

  std::uint64_t job_;
  store_directory directory_;
  std::unique_ptr<sqlite::connection> database_;
  std::uint64_t store_id_;
  /// What `add_kind` gave for each kind.
  std::map<std::string, std::string> layouts_;
  /// What this transaction has found or written.
  std::set<std::string> stored_kinds_;
  std::map<std::uint32_t, std::uint64_t> epochs_;

  sqlite::statement begin_reading_{*database_, "BEGIN"};
  sqlite::statement begin_writing_{*database_, "BEGIN IMMEDIATE"};
  sqlite::statement commit_{*database_, "COMMIT"};
  sqlite::statement select_job_{*database_, "SELECT job FROM store"};
  sqlite::statement select_layout_{*database_, "SELECT layout, checksum FROM kinds WHERE kind = ?"};
  sqlite::statement put_layout_{*database_, "REPLACE INTO kinds VALUES(?, ?, ?)"};
  sqlite::statement select_epoch_{*database_, "SELECT epoch FROM shards WHERE shard = ?"};
  sqlite::statement put_epoch_{*database_, "REPLACE INTO shards VALUES(?, ?)"};
  sqlite::statement select_any_state_{*database_, "SELECT 1 FROM states WHERE kind = ? LIMIT 1"};
  sqlite::statement select_state_{*database_, "SELECT checksum, state FROM states WHERE kind = ? AND key = ?"};
  sqlite::statement put_state_{*database_,
                               "INSERT INTO states VALUES(?1, ?2, ?3, ?4) "
                               "ON CONFLICT(kind, key) DO UPDATE SET checksum = ?3, state = ?4"};
  sqlite::statement erase_state_{*database_, "DELETE FROM states WHERE kind = ? AND key = ?"};
};

}  // namespace comm::detail
