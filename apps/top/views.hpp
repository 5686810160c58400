#pragma once

#include "table.hpp"
#include "top/sample.hpp"

namespace app {

enum class tables { ranks, ranks_and_peers };

std::vector<std::string> text_view(const sample& now, tables wanted);
/// One object on one line.
std::string json_view(const sample& now);

}  // namespace app
