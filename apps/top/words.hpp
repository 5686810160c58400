// What ranks do and wait for, in words.
#pragma once

#include <comm/live.hpp>

#include "table.hpp"

namespace app {

/// Three digits and a prefix: "12.3M".
std::string rounded(double amount, double step);
std::string time_in_words(comm::duration time);

/// "asleep for 3s", "in a handler of the root for 2min".
std::string activity_of(const comm::live::rank& rank);
/// One for each kind of wait, with a count where there are several.
row waits_of(const comm::live::job& job, const comm::live::rank& rank);
/// Why the job may be stuck: stalled ranks that others wait for, and ranks that wait for each other in a cycle.
row holdups_of(const comm::live::job& job);

}  // namespace app
