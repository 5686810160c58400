// The parts of libcomm's own stages that are no templates.
#include <comm/sources.hpp>

#include "actors/pipeline/state_codec.hpp"
#include "libcomm/store/store_format.hpp"
#include "libcomm/units.hpp"

namespace comm {
namespace detail {
namespace {

/// Added to any event time twice, it does not overflow.
constexpr duration longest_span = std::chrono::years{50};

void require(const stage_spec& stage, bool condition, const std::string& otherwise) {
  if (!condition) throw error{errc::invalid_argument, "stage \"" + stage.name + "\" " + otherwise};
}

bool is_span(duration time) {
  return time >= duration{} && time <= longest_span;
}

void describe(stage_spec& stage, const char* what, std::initializer_list<duration> times) {
  stage.parameters = what;
  for (const duration each : times) stage.parameters += ' ' + std::to_string(each.count()) + " ns";
}

void set_timed_shape(stage_spec& stage, const char* what, std::initializer_list<duration> times) {
  require(stage, stage.options.tick == duration{}, "cannot have a tick: event time closes its windows");
  stage.uses_time = true;
  describe(stage, what, times);
}

}  // namespace

void set_timing(stage_spec& stage, const time_options& time) {
  require(stage, is_span(time.lateness), "needs a lateness of 0 to 50 years");
  require(stage, time.idle >= duration{}, "has a negative idle time");
  stage.time = time;
  stage.place = affinity::follower;
  describe(stage, "lateness", {time.lateness});
}

void set_shape(stage_spec& stage, sliding shape) {
  require(stage, shape.size > duration{} && is_span(shape.size), "needs windows of more than 0 and up to 50 years");
  require(stage, shape.slide > duration{} && shape.slide <= shape.size,
          "needs a slide of more than 0 and up to its windows' size, or items would fall between them");
  set_timed_shape(stage, "sliding", {shape.size, shape.slide});
}

void set_shape(stage_spec& stage, session shape) {
  require(stage, shape.gap > duration{} && is_span(shape.gap), "needs a gap of more than 0 and up to 50 years");
  set_timed_shape(stage, "session", {shape.gap});
}

void set_shape(stage_spec& stage, within shape) {
  const auto fits = [](duration time) { return time >= -longest_span && time <= longest_span; };
  require(stage, fits(shape.before) && fits(shape.after), "needs an interval within 50 years");
  require(stage, shape.before + shape.after >= duration{}, "has an interval that ends before it starts");
  set_timed_shape(stage, "within", {shape.before, shape.after});
}

void set_shape(stage_spec& stage, each_count shape) {
  require(stage, shape.items != 0, "needs windows of at least one item");
  require(stage, stage.options.tick == duration{}, "cannot have a tick: the count closes its windows");
  stage.parameters = "count " + std::to_string(shape.items);
}

void set_output(stage_spec& sink, const std::string& path) {
  sink.files = {path};
  sink.survey = std::bind_front(result_file::survey, path);
  if (is_stream(path)) sink.obstacle = "writes to " + (path == "-" ? "standard output" : path) + ", which is no file";
}

void set_plain_sink(stage_spec& sink, bool may_stop) {
  if (may_stop)
    sink.obstacle = "can return comm::flow::stop, which a recovery would forget";
  else if (!sink.options.may_repeat)
    sink.obstacle = "would get items again after a recovery: use write or fold, or set may_repeat";
}

std::vector<stream_end> on_senders(const std::vector<stream_end>& ends, const std::string& owner,
                                   const std::string& role, stage_spec helper) {
  helper.kind = stage_kind::combiner;
  helper.place = affinity::follower;
  std::vector<stream_end> behind;
  for (const stream_end& each : ends) {
    helper.name = owner + " (" + role + (ends.size() > 1 ? ' ' + std::to_string(behind.size() + 1) : "") + ')';
    helper.inputs = {each};
    behind.push_back({std::make_shared<const stage_spec>(helper)});
  }
  return behind;
}

void refuse_time(double seconds) {
  std::ostringstream text;
  text << "an item's time is " << seconds
       << " s from 1970, and event time reaches 146 years either way (is its unit right?)";
  throw error{errc::invalid_argument, text.str()};
}

void refuse_late_item(event_time time, event_time watermark) {
  throw error{errc::out_of_bounds,
              "an item is " + format_duration(watermark - time) +
                  " later than its lateness allows: raise that, lead late() to a sink, or list files oldest first"};
}

std::string survey_elements(std::uint64_t size, const std::function<bool(encoder&)>& save_next) {
  state_codec codec;
  encoder out{codec, encoder::no_attachments};
  std::uint64_t sum = 0;
  try {
    for (; save_next(out); out.clear()) sum = store_format::checksum({bytes_of(sum), out.out.view()});
  } catch (const error&) {
    // Elements that need a worker to be encoded do not count.
  }
  return text_of(bytes_of(std::array{size, sum}));
}

}  // namespace detail

stream<std::string> lines(std::string name, std::vector<std::string> paths, stage_options options) {
  const auto copy = [](const line& next, emitter<std::string>& emit) { emit(std::string{next.text}); };
  return lines<std::string>(std::move(name), std::move(paths), copy, std::move(options));
}

}  // namespace comm
