#include "libcomm/bootstrap/report.hpp"

#include <cstdio>

#include <comm/report.hpp>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/launcher_uri.hpp"

namespace comm {

bool detail::is_first_to_report(std::string_view text) noexcept try {
  const auto uri = variable("COMM_LAUNCHER");
  if (!uri) return true;
  const auto end = deadline_in(explanation_time);
  const std::uint64_t report = fingerprint_of(std::as_bytes(std::span{text})) | 1;
  channel link{connect_to_launcher(launcher_uri::decode(*uri), end, report), 0};
  const auto answer = link.await(end);
  return !answer || answer->kind != channel_topic::duplicate;
} catch (const std::exception&) {
  return true;
}

void report_once(std::string_view line) noexcept {
  if (detail::is_first_to_report(line)) std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

}  // namespace comm
