// Before any item flows, ranks check that they run the same plan, and a channel's ends that they mean the same items.
#pragma once

#include "actors/pipeline/layout.hpp"

namespace comm::detail {

std::string describe_plan(const plan_layout& plan);
/// `theirs` is what `describe_plan` gave on that rank.
status compare_plans(const plan_layout& plan, std::string_view theirs, std::uint64_t rank);

std::string describe_items(const item_type& type);
/// `written` is what `describe_items` gave at the channel's writer.
status compare_items(const placed_stage& reader, std::string_view written);

}  // namespace comm::detail
