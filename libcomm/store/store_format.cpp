#include "libcomm/store/store_format.hpp"

#include <endian.h>

#include <boost/crc.hpp>
#include <set>

#include "libcomm/key.hpp"

namespace comm::detail::store_format {
namespace {

constexpr std::array tables{
    "CREATE TABLE store(id INTEGER NOT NULL, checksum INTEGER NOT NULL, job INTEGER NOT NULL)",
    "CREATE TABLE kinds(kind BLOB PRIMARY KEY, layout BLOB NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE shards(shard INTEGER PRIMARY KEY, epoch INTEGER NOT NULL)",
    // The key has an index of its own, because SQLite reads a whole row to compare it in a table without rowids.
    "CREATE TABLE states(kind BLOB NOT NULL, key BLOB NOT NULL, checksum INTEGER NOT NULL, state BLOB NOT NULL, "
    "UNIQUE(kind, key))"};

std::uint64_t checksum_of_id(std::uint64_t id) {
  const std::uint64_t little_endian = htole64(id);
  return checksum({bytes_of(little_endian)});
}

/// For a message: short, and printable.
std::string quoted(bytes_view name) {
  constexpr std::size_t longest = 64;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "'";
  for (const std::byte each : name.first(std::min(name.size(), longest))) {
    const auto code = std::to_integer<unsigned>(each);
    if (code >= ' ' && code <= '~')
      text += static_cast<char>(code);
    else
      text += {'\\', 'x', digits[code / 16], digits[code % 16]};
  }
  return text + (name.size() > longest ? "...'" : "'");
}

void verify_structure(sqlite::connection& database) {
  std::multiset<std::string> found;
  sqlite::statement schema{database, "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"};
  for (auto rows = schema.query(); rows.next();) found.insert(text_of(rows.blob(0)));
  if (found != std::multiset<std::string>{tables.begin(), tables.end()})
    throw store_damage(database.path(), "its tables are not those of its version");
  // Unlike quick_check, this finds a key that is missing from the index.
  std::string verdict = database.execute("PRAGMA integrity_check(1)");
  if (verdict == "ok") return;
  std::ranges::replace(verdict, '\n', ' ');
  throw store_damage(database.path(), verdict);
}

void verify_rows(sqlite::connection& database) {
  std::set<std::string> known;
  sqlite::statement kinds{database, "SELECT kind, layout, checksum FROM kinds"};
  for (auto rows = kinds.query(); rows.next();) {
    if (!rows.is_blob(0) || checksum({rows.blob(0), rows.blob(1)}) != rows.number(2))
      throw damaged_kind(database, rows.blob(0));
    known.insert(text_of(rows.blob(0)));
  }
  sqlite::statement states{database, "SELECT kind, key, state, checksum FROM states"};
  for (auto rows = states.query(); rows.next();) {
    // A lookup would miss the same bytes as text.
    const bool has_blobs = rows.is_blob(0) && rows.is_blob(1);
    const bytes_view kind = rows.blob(0);
    const bytes_view key = rows.blob(1);
    if (!has_blobs || checksum({kind, key, rows.blob(2)}) != rows.number(3)) throw damaged_state(database, kind, key);
    if (!known.contains(text_of(kind))) throw damaged_kind(database, kind);
  }
}

}  // namespace

std::uint64_t checksum(std::initializer_list<bytes_view> fields) {
  boost::crc_32_type crc;
  for (const bytes_view field : fields) {
    const std::uint32_t size = htole32(static_cast<std::uint32_t>(field.size()));
    crc.process_bytes(&size, sizeof size);
    crc.process_bytes(field.data(), field.size());
  }
  return crc.checksum();
}

void create(sqlite::connection& database, std::uint64_t job) {
  database.execute("PRAGMA page_size = " + std::to_string(page_size));
  // A file that is left unfinished never gets its name, so it needs no journal.
  database.execute("PRAGMA journal_mode = MEMORY");
  database.execute("PRAGMA synchronous = FULL");
  database.execute("BEGIN");
  database.execute("PRAGMA application_id = " + std::to_string(application_id));
  database.execute("PRAGMA user_version = " + std::to_string(version));
  for (const char* table : tables) database.execute(table);
  const std::uint64_t id = random_value<std::uint64_t>() | 1U;
  sqlite::statement{database, "INSERT INTO store VALUES(?, ?, ?)"}.run(id, checksum_of_id(id), job);
  database.execute("COMMIT");
}

void check_identity(sqlite::connection& database) {
  if (database.execute("PRAGMA application_id") != std::to_string(application_id))
    throw error{errc::protocol_error, database.path() + " is a database of another program, not a store of libcomm"};
  const int found = std::stoi(database.execute("PRAGMA user_version"));
  if (found < 1) throw store_damage(database.path(), "it has no version");
  if (found > version)
    throw error{errc::version_mismatch, "the store " + database.path() + " has format version " +
                                            std::to_string(found) + ", and this libcomm reads only version " +
                                            std::to_string(version) + "; use the later libcomm that wrote it"};
}

std::uint64_t read_store_id(sqlite::connection& database) {
  sqlite::statement select{database, "SELECT id, checksum FROM store"};
  auto rows = select.query();
  if (!rows.next() || checksum_of_id(rows.number(0)) != rows.number(1))
    throw store_damage(database.path(), "its id is missing, or has a wrong checksum");
  return rows.number(0);
}

void verify(sqlite::connection& database) {
  // The check looks every row up in the index, which should therefore stay in memory meanwhile.
  const std::string usual_cache = database.execute("PRAGMA cache_size");
  database.execute("PRAGMA cache_size = -65536");
  database.execute("BEGIN");
  verify_structure(database);
  verify_rows(database);
  database.execute("COMMIT");
  database.execute("PRAGMA cache_size = " + usual_cache);
}

error damaged_state(const sqlite::connection& database, bytes_view kind, bytes_view key) {
  return store_damage(database.path(),
                      "the state of key " + quoted(key) + " of " + quoted(kind) + " has a wrong checksum");
}

error damaged_kind(const sqlite::connection& database, bytes_view kind) {
  return store_damage(database.path(), "the layout of " + quoted(kind) + " is missing, or has a wrong checksum");
}

}  // namespace comm::detail::store_format
