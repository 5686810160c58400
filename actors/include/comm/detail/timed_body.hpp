// The stage that gives items their event time. It alone decides which are late, so its watermark is a promise.
#pragma once

#include <comm/detail/function_bodies.hpp>

namespace comm::detail {

[[noreturn]] void refuse_time(double seconds);
[[noreturn]] void refuse_late_item(event_time time, event_time watermark);

/// A time of any clock, or a duration since any start.
template <class Time>
event_time to_event_time(Time time) {
  if constexpr (codec::is_a<Time, std::chrono::time_point>) {
    return to_event_time(time.time_since_epoch());
  } else {
    // A coarse unit could overflow in the conversion.
    constexpr double bound = std::chrono::duration<double, typename Time::period>{latest.time_since_epoch()}.count();
    constexpr bool is_whole = std::signed_integral<typename Time::rep> && bound > 1 && bound < 0x1p63;
    using number = std::conditional_t<is_whole, std::int64_t, double>;
    const auto count = static_cast<number>(time.count());
    if (!(count > -number(bound) && count < number(bound))) [[unlikely]]
      refuse_time(std::chrono::duration<double>{time}.count());
    return event_time{std::chrono::floor<std::chrono::nanoseconds>(time)};
  }
}

template <class In, class TimeOf>
class timed_body final : public stage_body {
public:
  timed_body(const body_setup& setup, const TimeOf& time_of, duration lateness)
      : time_of_{time_of},
        lateness_{lateness},
        partitions_{setup.partitions ? setup.partitions : std::make_shared<partition_clock>(1)} {}

  flow process(batch& in, outputs out, step_counter& counter) override {
    const std::size_t count = in.size();
    in.times.clear();
    times_.resize(count);
    event_time* next = times_.data();
    // Plain numbers, because GCC keeps the maximum of two time points in memory.
    const std::int64_t lateness = lateness_.count();
    std::int64_t newest = std::max(partitions_->newest(), earliest.time_since_epoch().count());
    // Only when the watermark has followed other sources can it be ahead of this partition.
    const std::int64_t passed = watermark_.time_since_epoch().count();
    sift<In>(in, out, [&](const In& item) {
      const event_time time = to_event_time(std::invoke(time_of_, item));
      const std::int64_t number = time.time_since_epoch().count();
      if (number < passed || number < newest - lateness) [[unlikely]] {
        if (out.size() == 1) refuse_late_item(time, event_time{duration{std::max(passed, newest - lateness)}});
        return false;
      }
      newest = number > newest ? number : newest;
      *next++ = time;
      return true;
    });
    partitions_->set_newest(newest);
    counter.add(count);
    times_.resize(out[0]->size());
    if (out[0]->is_timed) out[0]->times.swap(times_);
    return flow::go_on;
  }

  /// For an idle source, and after a recovery.
  bool advance(event_time watermark, outputs /*out*/) override {
    watermark_ = std::max(watermark_, watermark);
    return true;
  }

  event_time own_watermark() override {
    if (const auto oldest = partitions_->oldest())
      watermark_ = std::max(watermark_, std::max(event_time{duration{*oldest}}, earliest) - lateness_);
    return watermark_;
  }

  void save(state_writer& out) override { partitions_->save(out.common().out); }
  void restore(decoder& in, std::optional<std::size_t> /*shard*/) override { partitions_->restore(in.in); }

private:
  const TimeOf time_of_;
  const duration lateness_;
  const std::shared_ptr<partition_clock> partitions_;
  event_time watermark_ = earliest;
  std::vector<event_time> times_;
};

}  // namespace comm::detail
