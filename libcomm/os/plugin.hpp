// Parts of libcomm that are loaded only on demand, because the libraries behind them are slow to load or optional.
#pragma once

#include <string_view>

namespace comm::detail {

/// Loads libcomm-PLUGIN.so permanently and gives the address of `symbol`, which is never null. It looks in
/// `COMM_PLUGIN_DIR` if that is set. Otherwise it looks in libcomm/ beside the running library or program, in that
/// folder itself, and in a static build in the build's lib/. It restores signal handlers that the load replaces. Throws
/// `comm::error`, with `errc::not_found` if there is no such file.
void* plugin_symbol(std::string_view plugin, const char* symbol);

}  // namespace comm::detail
