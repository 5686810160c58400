// Before any item flows, ranks check that they run the same plan and that a checkpoint is of it, and a channel's ends
// that they mean the same items.
#pragma once

#include "actors/pipeline/layout.hpp"
#include "libcomm/streams/manifest.hpp"

namespace comm::detail {

std::string describe_plan(const plan_layout& plan);
/// `theirs` is what `describe_plan` gave on that rank.
status compare_plans(const plan_layout& plan, std::string_view theirs, std::uint64_t rank);

/// Without surveys. It leaves out the ranks and all else that may differ when a job resumes.
std::vector<manifest::stage> describe_for_checkpoint(const plan_layout& plan);
status compare_with_checkpoint(const plan_layout& plan, const manifest& found);

std::string describe_items(const item_type& type);
/// `written` is what `describe_items` gave at the channel's writer.
status compare_items(const placed_stage& reader, std::string_view written);

}  // namespace comm::detail
