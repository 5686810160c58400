// One real rank of a job of two, with a root actor, on a scripted driver and a clock of its own.
#pragma once

#include <comm/team.hpp>
#include <comm/worker.hpp>

#include "tests/fuzz/scripted_driver.hpp"

namespace comm::fuzz {

struct rig_shape {
  int rank = 0;
  bool direct = true;
  memory_mode memory = memory_mode::none;
  bulk_method bulk = bulk_method::read;
};

/// What the root can be told to do, with the other rank or its root.
enum class chore : std::uint8_t {
  mail,
  request,
  link,
  monitor,
  look_up,
  publish,
  spawn,
  share,
  pass_on,
  ask_room,
  /// As rank 1: one of a farm's two replicas, and its collector. The source and the sink are on rank 0.
  run_pipeline,
  count
};

class rank_rig {
public:
  /// Beside the other rank there are two workers outside the job. The guest has called, and has yet to greet.
  static constexpr int witness = 2;
  static constexpr int guest = 3;
  static constexpr worker_id member_id = 0x1111;
  static constexpr worker_id guest_id = 0x3333;
  static constexpr std::size_t budget = 4096;
  static constexpr std::size_t max_mail = std::size_t{64} << 10;

  static worker_address address_of(worker_id id) { return {id, 1, budget, budget, {}, {{scripted_driver::name}}}; }

  explicit rank_rig(const rig_shape& shape);
  ~rank_rig();

  [[nodiscard]] scripted_driver& link() const;
  [[nodiscard]] const worker& peers() const;
  [[nodiscard]] team world() const;
  [[nodiscard]] const identity& self() const;
  /// The other rank's root has the same.
  [[nodiscard]] std::uint64_t root_id() const;
  /// The pipeline's director, and then its replicas.
  [[nodiscard]] std::vector<std::uint64_t> pipeline_ids() const;

  /// Until nothing is left to do.
  void turn();
  void pass(duration time);
  void tell_root(chore what, std::uint16_t size);
  /// Ends all that is pending.
  void close();

  [[nodiscard]] status loss_of(int peer) const;
  [[nodiscard]] bool root_has_ended() const;
  [[nodiscard]] bool is_stopping() const;

private:
  struct parts;

  std::unique_ptr<parts> parts_;
};

}  // namespace comm::fuzz
