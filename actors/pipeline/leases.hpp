// A reader's leases as messages. See `input_share`.
#pragma once

#include <comm/detail/pipeline_message.hpp>

namespace comm::detail {

inline pipeline_message lease_message(pipeline_verb kind, std::size_t stage, const input_span& span) {
  return {.kind = kind, .edge = static_cast<std::uint32_t>(stage), .numbers = {span.partition, span.begin, span.end}};
}

/// Throws `comm::error`.
inline input_span lease_in(const pipeline_message& message) {
  expect_of_peer(message.numbers.size() == 3 && message.numbers[1] < message.numbers[2]);
  return {message.numbers[0], message.numbers[1], message.numbers[2]};
}

}  // namespace comm::detail
