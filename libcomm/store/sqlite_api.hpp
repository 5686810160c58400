// SQLite is loaded on first use. Linking it would add half a millisecond to the start of every program.
#pragma once

#include <sqlite3.h>

// clang-format off
#define COMM_SQLITE_FUNCTIONS(EACH) \
  EACH(bind_blob64) EACH(bind_int64) EACH(busy_handler) EACH(clear_bindings) EACH(close_v2) EACH(column_blob) \
  EACH(column_bytes) EACH(column_int64) EACH(column_type) EACH(db_readonly) EACH(errmsg) EACH(extended_errcode) \
  EACH(file_control) EACH(finalize) EACH(get_autocommit) EACH(open_v2) EACH(prepare_v2) EACH(reset) EACH(step)
// clang-format on

namespace comm::detail::sqlite {

/// Each member is the function `sqlite3_NAME`.
struct functions {
#define COMM_DECLARE(name) decltype(&sqlite3_##name) name = nullptr;
  COMM_SQLITE_FUNCTIONS(COMM_DECLARE)
#undef COMM_DECLARE
};

/// Throws `comm::error` if the library cannot be loaded.
const functions& api();

}  // namespace comm::detail::sqlite
