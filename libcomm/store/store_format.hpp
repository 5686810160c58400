// The tables of state.db, and the checks of them. docs/store-format.md describes the format.
#pragma once

#include <initializer_list>

#include "libcomm/store/sqlite.hpp"

namespace comm::detail::store_format {

inline constexpr int version = 1;
inline constexpr int application_id = 0x636f6d6d;  // "comm"
inline constexpr std::size_t page_size = 4096;

std::uint64_t checksum(std::initializer_list<bytes_view> fields);

/// Fills a new file, with a new store id.
void create(sqlite::connection& database, std::uint64_t job);

/// These throw `comm::error`, and write nothing. The first checks the application id and the version.
void check_identity(sqlite::connection& database);
std::uint64_t read_store_id(sqlite::connection& database);
/// Checks the structure and every row.
void verify(sqlite::connection& database);

error damaged_state(const sqlite::connection& database, bytes_view kind, bytes_view key);
error damaged_kind(const sqlite::connection& database, bytes_view kind);

}  // namespace comm::detail::store_format
