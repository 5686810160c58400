#include "libcomm/os/plugin.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "libcomm/os/handler_guard.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

namespace fs = std::filesystem;

/// The folder of the program or shared library that this code is linked into.
fs::path own_folder() {
  Dl_info info{};
  void* found = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_folder), &info, &found, RTLD_DL_LINKMAP);
  const auto* object = static_cast<const link_map*>(found);
  const bool in_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code unknown;
  return fs::canonical(in_library ? object->l_name : "/proc/self/exe", unknown).parent_path();
}

std::vector<std::string> plugin_folders() {
  if (const char* chosen = ::secure_getenv("COMM_PLUGIN_DIR"); chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::string> folders;
  if (const auto own = own_folder(); !own.empty()) folders = {own / "libcomm", own};
#ifdef COMM_BUILD_PLUGIN_DIR
  folders.emplace_back(COMM_BUILD_PLUGIN_DIR);
#endif
  return folders;
}

void* load(const fs::path& file) {
  // Load one plug-in at a time. Signal handlers are process-wide, so a second thread could save the ones that the first
  // is about to remove.
  static std::mutex loading;
  const std::lock_guard lock{loading};
  const handler_guard guard;
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw error{errc::system, "cannot load " + file.string() + ": " + ::dlerror()};
  return library;
}

}  // namespace

void* plugin_symbol(std::string_view plugin, const char* symbol) {
  const auto name = "libcomm-" + std::string{plugin} + ".so";
  const auto folders = plugin_folders();
  for (const auto& folder : folders) {
    const auto file = fs::path{folder} / name;
    if (std::error_code unreadable; !fs::exists(file, unreadable)) continue;
    if (void* address = ::dlsym(load(file), symbol)) return address;
    throw error{errc::version_mismatch, file.string() + " has no " + symbol + ": it belongs to another libcomm"};
  }
  throw error{errc::not_found, "cannot find the plug-in " + name + " in " + joined(folders, ", ") +
                                   " (COMM_PLUGIN_DIR names its folder)"};
}

}  // namespace comm::detail
