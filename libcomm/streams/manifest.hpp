// What a checkpoint consists of. docs/store-format.md describes the format.
#pragma once

#include <map>
#include <string>

#include <comm/buffer.hpp>
#include <comm/detail/bytes.hpp>

namespace comm::detail {

/// Names a piece of one stage's state.
struct part_id {
  enum class kind : std::uint8_t {
    /// The keys of the shard `index`.
    shard,
    /// What the replica `index` has saved for all.
    common,
    watermark,
    /// These are no parts of a checkpoint, but travel as parts do.
    survey,
    manifest,
    ending,
  };

  static part_id from(std::uint64_t bits) noexcept {
    return {static_cast<std::uint32_t>(bits >> 32), static_cast<kind>(bits >> 24 & 0xff),
            static_cast<std::uint32_t>(bits & 0xffffff)};
  }
  [[nodiscard]] std::uint64_t bits() const noexcept { return stage << 32 | std::uint64_t(what) << 24 | index; }

  std::uint64_t stage = 0;
  kind what = kind::shard;
  std::uint64_t index = 0;
};

/// Tells a checkpoint from all others, also from those of its number that were never completed.
struct checkpoint_id {
  std::uint64_t job = 0;
  /// Rises with each attempt of the job to run the plan.
  std::uint64_t epoch = 0;
  /// From 1, and counted on after a recovery. 0 stands for no checkpoint.
  std::uint64_t number = 0;

  auto operator<=>(const checkpoint_id&) const = default;
};

struct manifest {
  static constexpr std::uint32_t version = 1;

  struct stage {
    std::string name;
    /// Its kind, its inputs and its parameters.
    std::string description;
    std::string state_layout;
    std::string survey;
  };

  /// Throws `comm::error`.
  static manifest decode(bytes_view data);
  [[nodiscard]] buffer encode() const;

  checkpoint_id id;
  std::vector<stage> stages;
  std::vector<std::uint64_t> parts;
};

}  // namespace comm::detail
