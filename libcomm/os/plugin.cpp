#include "libcomm/os/plugin.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>

#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

namespace fs = std::filesystem;

/// Puts back the handlers that changed during its life. Libraries under libfabric install theirs as they load.
class handler_guard {
public:
  handler_guard() noexcept {
    for (int number = 1; number < NSIG; ++number) saved_[number] = action_for(number);
  }
  handler_guard(const handler_guard&) = delete;
  handler_guard& operator=(const handler_guard&) = delete;
  ~handler_guard() {
    for (int number = 1; number < NSIG; ++number) {
      const auto now = action_for(number);
      const auto& before = saved_[number];
      if (now && before && (now->sa_handler != before->sa_handler || now->sa_flags != before->sa_flags))
        ::sigaction(number, &*before, nullptr);
    }
  }

private:
  static std::optional<struct sigaction> action_for(int number) noexcept {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0) return std::nullopt;
    return action;
  }

  std::array<std::optional<struct sigaction>, NSIG> saved_;
};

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
  if (const auto own = own_folder(); !own.empty())
    folders = {own.parent_path() / "lib", own.parent_path() / "lib/libcomm", own / "libcomm", own / "lib"};
  folders.emplace_back(COMM_BUILD_PLUGIN_DIR);
  return folders;
}

void* load(const fs::path& file) {
  // Handlers belong to the whole process: a second thread must not save those that the first is about to remove.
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
