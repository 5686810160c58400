// The building blocks of collectives. Each adds one rank's steps to a schedule. It assumes that its input is ready, and
// may leave its last transfers pending. Sizes are in bytes. Reductions combine operands in the group's order.
#pragma once

#include "libcomm/collective/layout.hpp"
#include "libcomm/collective/schedule.hpp"

namespace comm::detail {

/// The operands of a reduction. `output` either equals `input` or does not overlap it.
struct operands {
  const std::byte* input;
  std::byte* output;
  std::size_t size;
  std::size_t element_size;

  [[nodiscard]] partition cut_into(int parts) const noexcept { return {size / element_size, parts, element_size}; }
};

// Moving data

void tree_broadcast(schedule& steps, const tree& links, std::byte* data, std::size_t size);
/// `whole` may be null except at the root. A leaf does not look at `shares`.
void tree_gather(schedule& steps, const tree& links, const partition& shares, std::span<const std::byte> own,
                 std::byte* whole);
/// `whole` matters only at the root. A leaf does not look at `shares`.
void tree_scatter(schedule& steps, const tree& links, const partition& shares, const std::byte* whole,
                  std::span<std::byte> own);

enum class share_index { place, rank };
/// Each rank starts with its own share in `whole`.
void ring_allgather(schedule& steps, const group& members, const partition& shares, share_index index,
                    std::byte* whole);
/// Scatters shares from the root, then allgathers them around the ring.
void ring_broadcast(schedule& steps, const group& members, int root_place, std::byte* data, std::size_t size);

/// Exchanges directly with every rank, `window` partners at a time.
void direct_all_to_all(schedule& steps, const group& members, const std::byte* input, const partition& to_each,
                       std::byte* output, const partition& from_each, int window);
/// Bruck's algorithm: round k forwards the shares whose distance has bit k set.
void bruck_all_to_all(schedule& steps, const group& members, const std::byte* input, std::byte* output,
                      std::size_t share);

// Reducing

/// `data.output` may be null except at the root. Other ranks use it as scratch memory. Receives from `window` children
/// at a time.
void tree_reduce(schedule& steps, const tree& links, const operands& data, std::size_t window);
/// Recursive doubling: the fewest rounds, each with all the data.
void doubling_allreduce(schedule& steps, const group& members, const operands& data);
/// Rabenseifner's algorithm: twice the rounds, and the least data if the ranks are a power of two.
void halving_allreduce(schedule& steps, const group& members, const operands& data);
/// Moves the least data for any number of ranks. `own` either is this rank's share of `input` or does not overlap it.
void pairwise_reduce_scatter(schedule& steps, const group& members, const partition& shares, const std::byte* input,
                             std::byte* own);

enum class scan_kind { inclusive, exclusive };
void doubling_scan(schedule& steps, const group& members, const operands& data, scan_kind kind);
/// Each rank scans one share of every rank's input, and sends the results back.
void transposed_scan(schedule& steps, const group& members, const operands& data, scan_kind kind);

}  // namespace comm::detail
