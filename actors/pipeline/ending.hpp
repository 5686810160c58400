#pragma once

#include "actors/pipeline/pipeline_actor.hpp"

namespace comm::detail {

/// How a pipeline has ended, in a form that can go to a rank which did not take part.
struct ending {
  /// Throws `comm::error`.
  static ending in(const state_parts& packed);
  [[nodiscard]] state_parts pack() const;
  /// With the values decoded.
  [[nodiscard]] pipeline_report report_for(const plan_layout& plan, type_table& types, int own_rank) const;

  /// Without its values.
  pipeline_report report;
  /// By stage.
  state_parts values{};
  /// The one that is to speak for all.
  int first_rank = -1;
};

}  // namespace comm::detail
