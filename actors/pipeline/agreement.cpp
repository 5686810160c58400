#include "actors/pipeline/agreement.hpp"

namespace comm::detail {
namespace {

std::string_view layout_in(const item_type& type) {
  return type.layout != nullptr ? type.layout() : std::string_view{};
}

status other_layout(const item_type& type, const placed_stage& stage, const std::string& difference) {
  return {errc::mismatch, "the type " + name_of(type) + " of " + stage.label() +
                              " differs between the programs: " + difference + " (build all from the same source)"};
}

}  // namespace

std::string describe_plan(const plan_layout& plan) {
  byte_writer out;
  out.put_text(plan.fingerprint());
  for (const placed_stage& stage : plan.stages) out.put_text(layout_in(stage.spec->gives));
  return text_of(out.view());
}

status compare_plans(const plan_layout& plan, std::string_view theirs, std::uint64_t rank) {
  const std::string other = "rank " + std::to_string(rank);
  byte_reader in{bytes_of_text(theirs)};
  if (in.get_text() != plan.fingerprint())
    return {errc::mismatch, other + " has another plan than " + plan.rank_name(0) + ": every rank must build the same"};
  for (const placed_stage& stage : plan.stages) {
    const item_type& type = stage.spec->gives;
    const std::string difference =
        layout_difference({in.get_text(), "on " + other}, {layout_in(type), "on " + plan.rank_name(0)});
    if (!difference.empty()) return other_layout(type, stage, difference);
  }
  return {};
}

std::string describe_items(const item_type& type) {
  return type_label{name_of(type), layout_in(type)}.joined();
}

status compare_items(const placed_stage& reader, std::string_view written) {
  const item_type& type = reader.spec->takes;
  const auto [name, layout] = type_label::split(written);
  if (name != name_of(type))
    return {errc::mismatch, reader.label() + " is written as " + std::string{name} + " but read as " + name_of(type)};
  const std::string difference = layout_difference({layout, "at the writer"}, {layout_in(type), "at the reader"});
  return difference.empty() ? status{} : other_layout(type, reader, difference);
}

}  // namespace comm::detail
