#include "actors/pipeline/ending.hpp"

#include "actors/pipeline/state_codec.hpp"
#include "libcomm/streams/manifest.hpp"

namespace comm::detail {
namespace {

constexpr part_id ending_part{0, part_id::kind::ending};

auto fields_of(auto& stage) {
  return std::tie(stage.name, stage.replicas, stage.items_in, stage.items_out, stage.busy, stage.starved, stage.blocked,
                  stage.dropped);
}

auto totals_of(auto& end) {
  return std::tie(end.first_rank, end.report.stopped_by, end.report.elapsed, end.report.checkpoints,
                  end.report.recoveries);
}

}  // namespace

state_parts ending::pack() const {
  state_codec codec;
  encoder out{codec, encoder::no_attachments};
  out.save(std::tuple{report.outcome.code(), report.outcome.message()});
  out.save(totals_of(*this));
  for (const stage_figures& each : report.stages) out.save(fields_of(each));
  state_parts packed = values;
  packed[ending_part.bits()] = buffer::adopt(out.out.take());
  return packed;
}

ending ending::in(const state_parts& packed) {
  ending read{{}, packed};
  const auto head = read.values.extract(ending_part.bits());
  expect_of_peer(!head.empty());
  state_codec codec;
  decoder in{codec, head.mapped().view(), {}};
  std::tuple<errc, std::string> outcome;
  in.load(outcome);
  if (const auto& [code, text] = outcome; code != errc::ok) read.report.outcome = {std::min(code, last_errc), text};
  auto totals = totals_of(read);
  in.load(totals);
  while (!in.in.rest().empty()) {
    auto fields = fields_of(read.report.stages.emplace_back());
    in.load(fields);
  }
  in.finish();
  return read;
}

pipeline_report ending::report_for(const plan_layout& plan, type_table& types, int own_rank) const {
  pipeline_report whole = report;
  whole.is_first = own_rank == first_rank;
  if (!whole.outcome.ok()) return whole;
  whole.outcome = run_catching([&] {
    state_codec codec{&types};
    for (const auto& [part, data] : values) {
      const std::size_t stage = part_id::from(part).stage;
      expect_of_peer(stage < plan.users_stages && plan.stages[stage].spec->read_value);
      decoder in{codec, data.view(), {}};
      whole.values[plan.stages[stage].spec->name] = plan.stages[stage].spec->read_value(in);
      in.finish();
    }
  });
  return whole;
}

}  // namespace comm::detail
