#include "libcomm/store/store_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <optional>

#include "libcomm/store/store_format.hpp"

namespace comm::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const fs::path& path, int number = errno) {
  throw store_failure(action + (" " + path.string()), number);
}

/// Makes the directory's entries outlast a power cut.
void sync_directory(const fs::path& path) {
  const descriptor directory{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  // Some file systems cannot sync a directory, and a directory may be writable but not readable.
  if (directory ? ::fsync(directory.get()) != 0 && errno != EINVAL : errno != EACCES) fail("sync the directory", path);
}

fs::path make_directory(const std::string& given) {
  if (given.empty() || given.find('\0') != std::string::npos)
    throw error{errc::invalid_argument, "the path of a store's directory is empty, or has a NUL in it"};
  std::error_code problem;
  const fs::path whole = fs::absolute(given, problem);
  if (problem) fail("find the store's directory", given, problem.value());
  fs::path made;
  for (const fs::path& name : whole) {
    if (name.empty()) continue;
    const fs::path parent = std::exchange(made, made / name);
    if (fs::is_directory(made, problem)) continue;
    if (::mkdir(made.c_str(), 0777) != 0 && errno != EEXIST) fail("make the store's directory", whole);
    if (!fs::is_directory(made, problem))
      throw error{errc::invalid_argument,
                  "cannot keep a store in " + whole.string() + ": " + made.string() + " is not a directory"};
    sync_directory(parent);
  }
  if (::faccessat(AT_FDCWD, made.c_str(), W_OK | X_OK, AT_EACCESS) != 0) fail("write the store's directory", made);
  return made;
}

descriptor open_lock_file(const fs::path& path) {
  descriptor file{::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!file) fail("open the store's lock file", path);
  return file;
}

/// Nothing if there is no such file. It opens none, since closing a descriptor would drop SQLite's locks.
std::optional<std::size_t> size_of(const std::string& path) {
  struct stat facts {};
  if (::stat(path.c_str(), &facts) != 0) {
    if (errno != ENOENT) fail("examine", path);
    return std::nullopt;
  }
  if (!S_ISREG(facts.st_mode)) throw store_damage(path, "it is not a file");
  return facts.st_size;
}

}  // namespace

// Closing the file would not do, if a forked child has it open too.
store_directory::lock::~lock() {
  ::flock(file_.get(), LOCK_UN);
}

store_directory::store_directory(const std::string& path, const lock_wait& wait)
    : wait_{wait},
      path_{make_directory(path)},
      turn_{open_lock_file(path_ / "turn.lock")},
      users_{open_lock_file(path_ / "job.lock")} {}

bool store_directory::try_lock(const descriptor& file, int kind) const {
  if (::flock(file.get(), kind | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK && errno != EINTR) fail("lock the store in", path_);
  return false;
}

store_directory::lock store_directory::take_turn() {
  for (int attempts = 0; !try_lock(turn_, LOCK_EX); attempts += attempts < 1000 ? 1 : 0)
    if (!wait_.pause(attempts)) throw lock_wait::cancellation(path_);
  return lock{turn_};
}

bool store_directory::enter() {
  const bool is_alone = try_lock(users_, LOCK_EX);
  // A process that was killed with the turn may not have lost this lock yet.
  while (!try_lock(users_, LOCK_SH))
    if (!wait_.pause(1000)) throw lock_wait::cancellation(path_);
  return is_alone;
}

void store_directory::leave() noexcept {
  ::flock(users_.get(), LOCK_UN);
}

bool store_directory::has_database() const {
  return size_of(database_path()).has_value();
}

void store_directory::ensure_database(const std::function<void(const std::string&)>& fill) {
  const std::string path = database_path();
  const std::string draft = path + ".new";
  ::unlink(draft.c_str());
  const bool has_journal = size_of(path + "-wal") > 0U || size_of(path + "-journal") > 0U;
  if (const auto size = size_of(path)) {
    // SQLite takes an empty file for a new database, and fills up a partial page with zeros.
    if (size == 0U) throw store_damage(path, "the file is empty");
    if (*size % store_format::page_size != 0 && !has_journal)
      throw store_damage(path, "the file is truncated, or is no database");
    return;
  }
  if (has_journal) throw store_damage(path, "the file is missing, but its journal is there");
  try {
    fill(draft);
    // The second is for file systems without hard links.
    if (::link(draft.c_str(), path.c_str()) != 0 &&
        ((errno != EPERM && errno != EOPNOTSUPP) || ::rename(draft.c_str(), path.c_str()) != 0))
      fail("create the store", path);
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
  ::unlink(draft.c_str());
  sync_directory(path_);
}

}  // namespace comm::detail
