// Owners of SQLite's handles. Every call waits for other processes' locks, and throws `comm::error` with the path.
#pragma once

#include <memory>
#include <string>

#include <comm/detail/bytes.hpp>

#include "libcomm/store/lock_wait.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace comm::detail {

/// The error for a store's file that fails a check.
error store_damage(const std::string& path, const std::string& cause);
/// The error for a failed system call on a store. It is never `errc::refused`, which means a fenced write.
error store_failure(const std::string& action, int number);

namespace sqlite {

class connection {
public:
  enum class mode { existing, create };

  /// The path is absolute, so SQLite cannot take it for a URI or a special name.
  connection(std::string path, mode how, const lock_wait& wait);

  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  /// Runs one statement to its end, and gives the first column of its first row as text.
  std::string execute(const std::string& sql);
  /// Ends the transaction, if there is one, without committing it.
  void roll_back() noexcept;

private:
  friend class statement;

  /// Repeats `call` while the database is locked. Gives its code, unless that is a failure.
  template <class Call>
  int retry(Call call);
  /// `number` is errno just after the failed call.
  [[nodiscard]] error last_failure(int number) const;

  std::string path_;
  const lock_wait& wait_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

/// Prepared once, and run many times.
class statement {
public:
  /// One run. It holds a read lock until it ends.
  class cursor {
  public:
    template <class... Values>
    explicit cursor(statement& source, const Values&... values) : source_{source} {
      [[maybe_unused]] int index = 0;
      (source_.bind(++index, values), ...);
    }
    cursor(const cursor&) = delete;
    cursor& operator=(const cursor&) = delete;
    ~cursor();

    /// False after the last row.
    bool next() { return source_.step(); }
    [[nodiscard]] std::uint64_t number(int column) const;
    /// Valid until `next`.
    [[nodiscard]] bytes_view blob(int column) const;
    [[nodiscard]] bool is_blob(int column) const;

  private:
    statement& source_;
  };

  statement(connection& database, const std::string& sql);

  /// The values are not copied, so they must outlive the cursor.
  template <class... Values>
  cursor query(const Values&... values) {
    return cursor{*this, values...};
  }
  template <class... Values>
  void run(const Values&... values) {
    query(values...).next();
  }

private:
  bool step();
  /// Stored as the signed number with the same bits.
  void bind(int index, std::uint64_t value);
  void bind(int index, bytes_view value);
  void bind(int index, const std::string& value) { bind(index, bytes_of_text(value)); }

  connection& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

}  // namespace sqlite
}  // namespace comm::detail
