#include "libcomm/store/sqlite_api.hpp"

#include <dlfcn.h>

#include <comm/status.hpp>

namespace comm::detail::sqlite {
namespace {

void* checked(void* found) {
  if (found != nullptr) return found;
  const char* reason = ::dlerror();
  throw error{errc::not_found, "cannot load SQLite, which stored state needs (install libsqlite3-0): " +
                                   std::string{reason != nullptr ? reason : "no reason given"}};
}

functions load() {
  void* library = ::dlopen("libsqlite3.so.0", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) library = checked(::dlopen(COMM_SQLITE_DIR "/libsqlite3.so.0", RTLD_NOW | RTLD_LOCAL));
  functions table;
#define COMM_LOAD(name) \
  table.name = reinterpret_cast<decltype(table.name)>(checked(::dlsym(library, "sqlite3_" #name)));
  COMM_SQLITE_FUNCTIONS(COMM_LOAD)
#undef COMM_LOAD
  return table;
}

}  // namespace

const functions& api() {
  static const functions table = load();
  return table;
}

}  // namespace comm::detail::sqlite
