// Each rank's root owns every n-th vertex. It sends one message for each edge that it follows, to the owner of the
// edge's end, and `quiesce` tells when a level's messages have all been handled.
#include "bfs/search.hpp"

#include <comm/actors.hpp>

namespace bfs {
namespace {

/// After so many vertices the root handles the others' mail, before it sends more.
constexpr std::size_t vertices_at_once = 512;

comm::task<> follow_edges(caf::event_based_actor* self, const std::vector<caf::actor>& owners, graph edges,
                          const std::vector<vertex>& frontier) {
  const auto ranks = static_cast<vertex>(owners.size());
  const auto send_from = [&](std::span<const vertex> part) {
    for (const vertex from : part)
      for (std::uint32_t edge = 0; edge < edges.degree; ++edge) {
        const vertex to = edges.neighbour(from, edge);
        comm::mail(self, to).send(owners[to % ranks]);
      }
  };
  for (std::size_t done = 0; done < frontier.size(); done += vertices_at_once) {
    send_from(std::span{frontier}.subspan(done, std::min(vertices_at_once, frontier.size() - done)));
    co_await comm::sleep(comm::duration{});
  }
}

comm::task<> root(caf::event_based_actor* self, comm::team team, graph edges, std::optional<result>* found) {
  const auto start = std::chrono::steady_clock::now();
  const auto ranks = static_cast<vertex>(team.size());
  std::vector<caf::actor> owners;
  for (int rank = 0; rank < team.size(); ++rank) owners.push_back(team[rank]);

  std::vector<bool> seen(edges.vertices / ranks + 1);
  std::vector<vertex> next;
  const auto visit = [&seen, &next, ranks](vertex reached) {
    if (seen[reached / ranks]) return;
    seen[reached / ranks] = true;
    next.push_back(reached);
  };
  self->become(comm::batch<vertex>([visit](std::span<vertex> reached) { std::ranges::for_each(reached, visit); }));
  if (team.rank() == 0) visit(0);

  std::vector<level> levels;
  for (;;) {
    const std::vector<vertex> frontier = std::exchange(next, {});
    level whole;
    for (const vertex each : frontier) whole.add(each);
    // No rank goes on before all have taken their frontier, so the levels never mix.
    co_await team.allreduce(whole, comm::sum);
    if (whole.count == 0) break;
    levels.push_back(whole);
    co_await follow_edges(self, owners, edges, frontier);
    co_await team.quiesce();
  }
  if (team.rank() == 0) *found = result{std::move(levels), std::chrono::steady_clock::now() - start};
}

}  // namespace

int search_on_ranks(const graph& edges, std::optional<result>& found) {
  return comm::run(comm::run_options{}, root, edges, &found);
}

}  // namespace bfs
