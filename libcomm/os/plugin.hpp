// Parts of libcomm that are loaded only on demand, because the libraries behind them are slow to load or optional.
#pragma once

#include <string_view>

namespace comm::detail {

/// Loads libcomm-PLUGIN.so for good and gives the address of `symbol`, which is never null. The file is taken from
/// `COMM_PLUGIN_DIR` if that is set; otherwise from libcomm/ in the folder of the running library or program, from
/// that folder itself, or, in a static build, from the build's lib/. Signal handlers that the load replaces are put
/// back. Throws `comm::error`, with `errc::not_found` when there is no such file.
void* plugin_symbol(std::string_view plugin, const char* symbol);

}  // namespace comm::detail
