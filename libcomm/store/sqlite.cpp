#include "libcomm/store/sqlite.hpp"

#include "libcomm/os/descriptor.hpp"
#include "libcomm/store/sqlite_api.hpp"

namespace comm::detail {

error store_damage(const std::string& path, const std::string& cause) {
  return {errc::protocol_error, "the store " + path + " is damaged: " + cause +
                                    "; restore its directory from a copy, or remove it to start without state"};
}

error store_failure(const std::string& action, int number) {
  const status failure = system_failure(action, number);
  if (number == EFBIG) return {errc::exhausted, failure.message() + " (see ulimit -f)"};
  return {failure.code() == errc::exhausted ? errc::exhausted : errc::system, failure.message()};
}

namespace sqlite {
namespace {

bool is_lack_of_space(int number) {
  return number == ENOSPC || number == EDQUOT || number == EFBIG;
}

/// The errno of the last failure on the database's file, or else on its journal.
int errno_of_files(sqlite3* handle) {
  int number = 0;
  api().file_control(handle, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
  sqlite3_file* journal = nullptr;
  api().file_control(handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, &journal);
  if (number == 0 && journal != nullptr && journal->pMethods != nullptr && journal->pMethods->xFileControl != nullptr)
    journal->pMethods->xFileControl(journal, SQLITE_FCNTL_LAST_ERRNO, &number);
  return number;
}

int on_busy(void* wait, int failed_attempts) {
  return static_cast<const lock_wait*>(wait)->pause(failed_attempts) ? 1 : 0;
}

}  // namespace

template <class Call>
int connection::retry(Call call) {
  // SQLite skips the busy handler in some places, such as a change of the journal mode.
  for (int attempts = 0;; attempts += attempts < 1000 ? 1 : 0) {
    errno = 0;
    const int code = call();
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return code;
    if (code != SQLITE_BUSY && code != SQLITE_PROTOCOL) throw last_failure(errno);
    if (!wait_.pause(attempts)) throw lock_wait::cancellation(path_);
  }
}

connection::connection(std::string path, mode how, const lock_wait& wait)
    : path_{std::move(path)}, wait_{wait}, handle_{nullptr, api().close_v2} {
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (how == mode::create ? SQLITE_OPEN_CREATE : 0);
  retry([&] {
    sqlite3* opened = nullptr;
    const int code = api().open_v2(path_.c_str(), &opened, flags, nullptr);
    handle_.reset(opened);
    return code;
  });
  if (api().db_readonly(handle_.get(), "main") == 1) throw store_failure("write the store " + path_, EACCES);
  api().busy_handler(handle_.get(), on_busy, const_cast<lock_wait*>(&wait_));
}

error connection::last_failure(int number) const {
  const std::string action = "use the store " + path_;
  const std::string text = api().errmsg(handle_.get());
  switch (api().extended_errcode(handle_.get()) & 0xff) {
    // The statements are fixed, so they are wrong only for a schema that is.
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
    case SQLITE_TOOBIG:
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: return store_damage(path_, text);
    case SQLITE_FULL: return store_failure(action, ENOSPC);
    case SQLITE_NOMEM: return store_failure(action, ENOMEM);
    case SQLITE_IOERR:
      // The rollback that followed the failure may have changed errno.
      if (const int kept = errno_of_files(handle_.get()); kept != 0 && !is_lack_of_space(number)) number = kept;
      [[fallthrough]];
    case SQLITE_CANTOPEN:
      if (number != 0 && number != ENOENT) return store_failure(action, number);
      [[fallthrough]];
    default: return {errc::system, "cannot " + action + ": " + text};
  }
}

std::string connection::execute(const std::string& sql) {
  statement once{*this, sql};
  auto rows = once.query();
  if (!rows.next()) return {};
  std::string first = text_of(rows.blob(0));
  while (rows.next()) {
  }
  return first;
}

void connection::roll_back() noexcept {
  if (api().get_autocommit(handle_.get()) != 0) return;
  sqlite3_stmt* rollback = nullptr;
  if (api().prepare_v2(handle_.get(), "ROLLBACK", -1, &rollback, nullptr) == SQLITE_OK) api().step(rollback);
  api().finalize(rollback);
}

statement::statement(connection& database, const std::string& sql)
    : database_{database}, handle_{nullptr, api().finalize} {
  sqlite3_stmt* prepared = nullptr;
  database_.retry([&] { return api().prepare_v2(database_.handle_.get(), sql.c_str(), -1, &prepared, nullptr); });
  handle_.reset(prepared);
}

bool statement::step() {
  return database_.retry([this] { return api().step(handle_.get()); }) == SQLITE_ROW;
}

void statement::bind(int index, std::uint64_t value) {
  database_.retry([&] { return api().bind_int64(handle_.get(), index, static_cast<sqlite3_int64>(value)); });
}

void statement::bind(int index, bytes_view value) {
  // A null pointer would bind NULL.
  const void* data = value.empty() ? static_cast<const void*>("") : value.data();
  database_.retry([&] { return api().bind_blob64(handle_.get(), index, data, value.size(), SQLITE_STATIC); });
}

statement::cursor::~cursor() {
  api().reset(source_.handle_.get());
  api().clear_bindings(source_.handle_.get());
}

std::uint64_t statement::cursor::number(int column) const {
  return static_cast<std::uint64_t>(api().column_int64(source_.handle_.get(), column));
}

bytes_view statement::cursor::blob(int column) const {
  const auto* data = static_cast<const std::byte*>(api().column_blob(source_.handle_.get(), column));
  if (data != nullptr) return {data, static_cast<std::size_t>(api().column_bytes(source_.handle_.get(), column))};
  if (api().extended_errcode(source_.database_.handle_.get()) == SQLITE_NOMEM) throw source_.database_.last_failure(0);
  return {};
}

bool statement::cursor::is_blob(int column) const {
  return api().column_type(source_.handle_.get(), column) == SQLITE_BLOB;
}

}  // namespace sqlite
}  // namespace comm::detail
