#pragma once

#include "libcomm/store/store_queue.hpp"
#include "libcomm/streams/manifest.hpp"

namespace comm::detail {

/// One plan's checkpoints in the job's store. Two sets of rows take turns, and the manifest's row says which is whole.
/// Each call calls back once, as those of `store_queue` do.
class checkpoint_store {
public:
  using parts = std::map<std::uint64_t, buffer>;
  using on_done = std::function<void(status)>;
  using on_read = std::function<void(status, parts)>;

  checkpoint_store(const store_options& options, const std::string& plan_name);

  /// Before any other call. Gives the store's id.
  void open(std::function<void(status, std::uint64_t)> done);
  /// Refuses the writes of earlier epochs from now on, and then reads the manifest: one part, or none.
  void take_over(std::uint64_t epoch, on_read done);
  void write_manifest(const manifest& whole, on_done done);

  void write(checkpoint_id of, const parts& given, on_done done);
  void read(checkpoint_id of, const std::vector<std::uint64_t>& wanted, on_read done);
  void erase(const manifest& outdated, std::uint64_t epoch, on_done done);

private:
  void change(std::vector<std::pair<std::string, std::optional<bytes>>> rows, std::uint64_t epoch, on_done done);

  std::string kind_;
  /// One shard stands for all its rows, so that one write fences them all.
  std::uint32_t shard_;
  store_queue queue_;
};

}  // namespace comm::detail
