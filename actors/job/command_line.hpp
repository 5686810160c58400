#pragma once

#include <caf/fwd.hpp>
#include <span>

namespace comm::detail {

/// Parses `arguments` into `config`. False if they ask only for a text such as the help, which one rank has then
/// printed. Throws `comm::error` for a bad one.
bool parse_command_line(caf::actor_system_config& config, std::span<char*> arguments);

}  // namespace comm::detail
