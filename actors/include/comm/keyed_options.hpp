// What describes a kind of keyed actor. See docs/keyed.md.
#pragma once

#include <string>

#include <comm/duration.hpp>

namespace comm {

/// For `comm::keyed` and `comm::singleton`.
struct keyed_options {
  /// Names the kind in the job and in its store: 1 to 255 bytes, without a zero.
  std::string name;
  /// Unless empty, states are also stored here. All ranks must see the same directory.
  std::string directory{};
  /// An actor that has had no mail for so long is passivated.
  any_duration idle_time = std::chrono::minutes{2};
  /// Beyond so many actors of this kind on a rank, those that have waited longest for mail are passivated.
  std::size_t most_living = 65536;
  /// A key that has failed more often than this within `restart_period` refuses mail.
  std::size_t restarts = 5;
  /// The time over which `restarts` counts.
  any_duration restart_period = std::chrono::seconds{10};
  /// How long a move waits for an actor's unfinished work before it ends the actor.
  any_duration move_timeout = std::chrono::seconds{5};
  /// Without a directory: a key whose two ranks have both died starts with a new state, instead of refusing mail.
  bool starts_anew_if_lost = false;
};

/// The `State` of actors that keep none.
struct no_state {};

}  // namespace comm
