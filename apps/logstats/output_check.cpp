// Apart from arguments.cpp, whose unoptimised copy of the parser the linker would choose.
#include <filesystem>
#include <fstream>

#include "logstats/access_log.hpp"
#include "logstats/arguments.hpp"

namespace logstats {

std::string check_is_no_log(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return {};
  std::array<char, 4096> start{};
  const std::string_view text{start.data(),
                              static_cast<std::size_t>(std::ifstream{path}.read(start.data(), start.size()).gcount())};
  // A rotated log may be compressed.
  if (text.find('\0') != text.npos) return "will not replace " + path + ": it is not text";
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (parse_request(line)) return "will not replace " + path + ": it is an access log";
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return {};
}

}  // namespace logstats
