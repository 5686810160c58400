// The text of a trace, and how its file recovers from a partial write.
#include <doctest/doctest.h>

#include <fstream>

#include "libcomm/telemetry/trace_file.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using detail::trace_event;

TEST_CASE("an event has no member left over from an earlier one") {
  detail::trace_encoder encoder;
  const auto text_of = [&](const trace_event::details_type& details) {
    std::string out;
    encoder.append({'X', "n", 2, 1500ns, details}, out);
    const std::string head =
        ",\n"
        R"({"ph":"X","name":"n","pid":2,"tid":2,"ts":1.5,)";
    REQUIRE(out.starts_with(head));
    return out.substr(head.size());
  };
  CHECK(text_of(trace_event::message{1, 8, 5, {}}) == R"("dur":0.001,"args":{"peer":1,"bytes":8,"tag":"5"}})");
  CHECK(text_of(trace_event::message{1, 8, {}, 6}) == R"("dur":0.001,"args":{"peer":1,"bytes":8,"actor":"6"}})");
  CHECK(text_of(trace_event::message{1, 8, {}, {}}) == R"("dur":0.001,"args":{"peer":1,"bytes":8}})");
  CHECK(text_of(trace_event::async{255, 3}) == R"("cat":"comm","id2":{"local":"0xff"},"args":{"peer":3}})");
  CHECK(text_of(trace_event::async{16, {}}) == R"("cat":"comm","id2":{"local":"0x10"}})");
}

TEST_CASE("invalid UTF-8 in a trace is replaced, and newlines are escaped") {
  std::string out;
  detail::trace_encoder{}.append({'M', "n", 1, 0ns, trace_event::metadata{"\xff,\n"}}, out);
  CHECK(contains(out, "\"name\":\"\xef\xbf\xbd,\\n\""));
}

TEST_CASE("a second rank adopts the trace's time origin, and drops a partly written event") {
  const scratch_directory scratch;
  const std::string path = scratch / "trace.json";
  for (const char* old : {"", "\xff not JSON", "[", R"({"otherData":{"libcomm_job":7},"traceEvents":[)"}) {
    std::ofstream{path} << old;
    detail::trace_file first{path, 7, detail::time_point{1s}};
    const std::string empty = read_file(path);
    const std::string start = empty.substr(0, empty.size() - detail::trace_trailer.size());
    std::ofstream{path} << start << ",\n{\"ph\":";
    detail::trace_file second{path, 7, detail::time_point{2s}};
    CHECK(second.origin() == first.origin());
    CHECK(second.append(",\n{}", detail::if_locked::wait));
    CHECK(read_file(path) == start + ",\n{}\n]}\n");

    const detail::trace_file other_job{path, 8, detail::time_point{3s}};
    CHECK_THROWS_AS(first.append(",\n{}", detail::if_locked::wait), error);
  }
}

}  // namespace
}  // namespace comm::test
