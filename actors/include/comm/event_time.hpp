// The time at which things happened, and the windows that divide it. <comm/pipeline.hpp> includes it; see
// docs/streams.md.
#pragma once

#include <chrono>
#include <cstddef>

#include <comm/compat.hpp>
#include <comm/settings.hpp>

namespace comm {

/// An item's own time. It lies within 146 years of 1970.
using event_time = std::chrono::sys_time<std::chrono::nanoseconds>;

/// For `stream::timed`.
struct time_options {
  /// An item is late if it is more than this behind the newest before it, of the same file or source.
  any_duration lateness{};
  /// A live source that gives nothing for so long no longer holds up the windows. Zero means never.
  any_duration idle = std::chrono::seconds{2};
  /// A source waits once it is so many items ahead of the slowest one's time, which bounds the open windows.
  std::size_t lead = std::size_t{1} << 18;
};

/// Windows of `size` that start every `slide`, counted from 1970.
struct sliding {
  /// A window's length.
  any_duration size;
  /// From one window's start to the next; at most `size`.
  any_duration slide;
};

/// Windows that follow each other without a gap.
inline sliding tumbling(any_duration size) noexcept {
  return {size, size};
}

/// A key's window ends `gap` after its last item.
struct session {
  /// Items that are closer than this share a window.
  any_duration gap;
};

/// A key's window ends with so many items, in the order of their arrival. It needs no event time.
struct each_count {
  /// At least 1.
  std::size_t items;
};

/// Joins an item to those of the other stream from `before` earlier to `after` later, both included.
struct within {
  /// It may be negative.
  any_duration before;
  /// It may be negative.
  any_duration after;
};

/// What one key has made of the items from `start` until just before `end`.
template <class Key, class Value>
struct windowed {
  /// The window's first moment.
  event_time start;
  /// The first moment after it.
  event_time end;
  /// As the key function gave it.
  Key key{};
  /// The values of the window's items, combined.
  Value value{};
};

/// Lets it travel between ranks.
template <class Inspector, class Key, class Value>
auto inspect(Inspector& f, windowed<Key, Value>& x) {
  return comm::fields(f, x, x.start, x.end, x.key, x.value);
}

}  // namespace comm
