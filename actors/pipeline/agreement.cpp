#include "actors/pipeline/agreement.hpp"

namespace comm::detail {
namespace {

std::string_view layout_in(const item_type& type) {
  return type.layout != nullptr ? type.layout() : std::string_view{};
}

std::string_view state_layout_of(const stage_spec& spec) {
  return spec.state_layout != nullptr ? spec.state_layout() : std::string_view{};
}

bool needs_state(const plan_layout& plan, const stage_spec& spec) {
  return plan.has_checkpoints() || spec.kind == stage_kind::fold;
}

/// Part of the stored format.
const char* role_of(stage_kind kind) {
  switch (kind) {
    case stage_kind::reader: return "reader";
    case stage_kind::timed: return "timed";
    case stage_kind::keyed: return "keyed";
    case stage_kind::sink: return "sink";
    case stage_kind::fold: return "fold";
    default: return "stateless";
  }
}

status other_layout(const item_type& type, const placed_stage& stage, const std::string& difference) {
  return {errc::mismatch, "the type " + name_of(type) + " of " + stage.label() +
                              " differs between the programs: " + difference + " (build all from the same source)"};
}

}  // namespace

std::string describe_plan(const plan_layout& plan) {
  byte_writer out;
  out.put_text(plan.fingerprint());
  for (const placed_stage& stage : plan.stages) {
    out.put_text(layout_in(stage.spec->gives));
    out.put_text(needs_state(plan, *stage.spec) ? state_layout_of(*stage.spec) : "");
  }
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
    const std::string in_state = layout_difference(
        {in.get_text(), "on " + other},
        {needs_state(plan, *stage.spec) ? state_layout_of(*stage.spec) : "", "on " + plan.rank_name(0)});
    if (!in_state.empty())
      return {errc::mismatch, "the state of " + stage.label() + " differs between the programs: " + in_state};
  }
  return {};
}

std::vector<manifest::stage> describe_for_checkpoint(const plan_layout& plan) {
  std::vector<manifest::stage> stages;
  for (const placed_stage& stage : std::span{plan.stages}.first(plan.users_stages)) {
    const stage_spec& spec = *stage.spec;
    std::string text = role_of(spec.kind) + std::string{spec.files.empty() ? "" : " of files"};
    if (!spec.parameters.empty()) text += " (" + spec.parameters + ')';
    for (const stream_end& input : spec.inputs)
      text += (input.port == 0 ? " after \"" : " after the second stream of \"") + input.stage->name + '"';
    stages.push_back({spec.name, std::move(text), std::string{state_layout_of(spec)}, {}});
  }
  return stages;
}

status compare_with_checkpoint(const plan_layout& plan, const manifest& found) {
  const auto other_plan = [](const std::string& how) {
    return status{errc::mismatch, "it is of another plan: " + how};
  };
  const std::vector<manifest::stage> own = describe_for_checkpoint(plan);
  for (std::size_t at = 0; at < std::min(own.size(), found.stages.size()); ++at) {
    const manifest::stage& then = found.stages[at];
    const std::string label = plan.stages[at].label();
    if (then.name != own[at].name) return other_plan("it has stage \"" + then.name + "\" in place of " + label);
    if (then.description != own[at].description)
      return other_plan(label + " was `" + then.description + "`, and is `" + own[at].description + '`');
    const std::string difference =
        layout_difference({then.state_layout, "in the checkpoint"}, {own[at].state_layout, "here"});
    if (!difference.empty()) return other_plan("the state of " + label + " differs: " + difference);
  }
  if (own.size() == found.stages.size()) return {};
  return other_plan("it has " + std::to_string(found.stages.size()) + " stages, and not " + std::to_string(own.size()));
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
