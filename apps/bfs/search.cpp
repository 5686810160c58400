// Each rank's root owns every n-th vertex. It sends one message for each edge that it follows, to the owner of the
// edge's end, and `quiesce` tells when a level's messages have all been handled.
#include "bfs/search.hpp"

#include <comm/actors.hpp>

namespace bfs {
namespace {

/// Vertices for each handler, so that the root also handles the others' mail while it sends.
constexpr std::size_t vertices_at_once = 512;

class searcher {
public:
  searcher(caf::event_based_actor* self, comm::team team, graph edges, std::optional<result>* found)
      : self_{self},
        team_{std::move(team)},
        edges_{edges},
        ranks_{static_cast<vertex>(team_.size())},
        seen_(edges.vertices / ranks_ + 1),
        found_{found} {}

  void start() {
    for (int rank = 0; rank < team_.size(); ++rank) owners_.push_back(team_[rank]);
    if (team_.rank() == 0) visit(0);
    count_level();
  }

  void visit(vertex reached) {
    if (seen_[reached / ranks_]) return;
    seen_[reached / ranks_] = true;
    next_.push_back(reached);
  }

  void follow_edges() {
    for (std::size_t done = 0; done < vertices_at_once && !frontier_.empty(); ++done, frontier_.pop_back())
      for (std::uint32_t edge = 0; edge < edges_.degree; ++edge) {
        const vertex to = edges_.neighbour(frontier_.back(), edge);
        comm::mail(self_, to).send(owners_[to % ranks_]);
      }
    if (!frontier_.empty()) comm::mail(self_, caf::tick_atom_v).send(owners_[team_.rank()]);
  }

private:
  /// No rank goes on before all have taken their frontier, so the levels never mix.
  void count_level() {
    frontier_ = std::exchange(next_, {});
    level_ = {};
    for (const vertex each : frontier_) level_.add(each);
    team_.allreduce(level_, comm::sum).then(self_, [this](comm::done&) {
      if (level_.count == 0) return finish();
      levels_.push_back(level_);
      follow_edges();
      team_.quiesce().then(self_, [this](comm::done&) { count_level(); });
    });
  }

  void finish() {
    if (team_.rank() == 0) *found_ = result{std::move(levels_), std::chrono::steady_clock::now() - start_};
    self_->quit();
  }

  caf::event_based_actor* self_;
  comm::team team_;
  graph edges_;
  vertex ranks_;
  std::vector<caf::actor> owners_;
  std::vector<bool> seen_;
  std::vector<vertex> frontier_;
  std::vector<vertex> next_;
  level level_;
  std::vector<level> levels_;
  std::optional<result>* found_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

caf::behavior root(caf::event_based_actor* self, comm::team team, graph edges, std::optional<result>* found) {
  const auto own = std::make_shared<searcher>(self, team, edges, found);
  own->start();
  return {comm::batch<vertex>([own](std::span<vertex> reached) {
            for (const vertex each : reached) own->visit(each);
          }),
          [own](caf::tick_atom) { own->follow_edges(); }};
}

}  // namespace

int search_on_ranks(const graph& edges, std::optional<result>& found) {
  return comm::run(comm::run_options{}, root, edges, &found);
}

}  // namespace bfs
