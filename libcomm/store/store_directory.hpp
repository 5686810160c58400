#pragma once

#include <filesystem>
#include <functional>

#include "libcomm/os/descriptor.hpp"
#include "libcomm/store/lock_wait.hpp"

namespace comm::detail {

/// The files of a store, and the locks by which its users take turns. Every call may throw `comm::error`.
class store_directory {
public:
  /// Holds a lock on a file.
  class lock {
  public:
    explicit lock(const descriptor& file) : file_{file} {}
    lock(const lock&) = delete;
    lock& operator=(const lock&) = delete;
    ~lock();

  private:
    const descriptor& file_;
  };

  /// Makes the directory if it is missing.
  store_directory(const std::string& path, const lock_wait& wait);
  store_directory(const store_directory&) = delete;
  store_directory& operator=(const store_directory&) = delete;
  ~store_directory() { leave(); }

  [[nodiscard]] std::string path() const { return path_; }
  [[nodiscard]] std::string database_path() const { return path_ / "state.db"; }

  /// One process at a time has the turn: to open the store, or to wait for SQLite's write lock. A writer that has just
  /// committed thus cannot take that lock again before one that waits.
  [[nodiscard]] lock take_turn();

  /// Counts this process as a user until `leave`, and says whether it is the only one. Call it with the turn.
  bool enter();
  void leave() noexcept;

  [[nodiscard]] bool has_database() const;
  /// For the only user. If there is no database, has `fill` write one under another name, and links that into place.
  void ensure_database(const std::function<void(const std::string& path)>& fill);

private:
  /// False if another process holds it.
  bool try_lock(const descriptor& file, int kind) const;

  const lock_wait& wait_;
  std::filesystem::path path_;
  descriptor turn_;
  descriptor users_;
};

}  // namespace comm::detail
