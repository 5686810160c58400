// The histogram as an actor program has it: one message for each update.
#include <comm/actors.hpp>

#include "bench/programs.hpp"

namespace bench {
namespace {

class histogram {
public:
  histogram(caf::event_based_actor* self, comm::team team, const options& chosen)
      : self_{self}, team_{std::move(team)}, conduct_{chosen, team_.size()}, updates_{team_.rank(), team_.size()} {
    for (int rank = 0; rank < team_.size(); ++rank) roots_.push_back(team_[rank]);
  }

  void add(std::uint32_t cell) { ++table_[cell]; }

  void start_batch() {
    batch_ = conduct_.next();
    team_.broadcast(batch_, 0).then(self_, [this](comm::done&) {
      if (batch_.steps == 0) return self_->quit();
      conduct_.start();
      start_step();
    });
  }

  /// Each round is a handler of its own, so that the others' updates are handled in between.
  void send_round() {
    for (std::size_t count = 0; count < update_source::per_round; ++count) {
      const auto [rank, cell] = updates_.next();
      comm::mail(self_, cell).send(roots_[rank]);
    }
    if (--rounds_left_ != 0) return comm::mail(self_, caf::tick_atom_v).send(roots_[team_.rank()]);
    team_.quiesce().then(self_, [this](comm::done&) { check(); });
  }

private:
  void start_step() {
    rounds_left_ = update_source::rounds_for(batch_.bytes);
    send_round();
  }

  void check() {
    total_ = std::reduce(table_.begin(), table_.end());
    std::ranges::fill(table_, 0);
    team_.allreduce(total_, comm::sum).then(self_, [this](comm::done&) {
      expect(total_ == update_source::rounds_for(batch_.bytes) * update_source::per_round * team_.size(),
             "a histogram");
      if (--batch_.steps != 0) return start_step();
      if (team_.rank() == 0) conduct_.stop();
      start_batch();
    });
  }

  caf::event_based_actor* self_;
  comm::team team_;
  plan conduct_;
  update_source updates_;
  std::vector<caf::actor> roots_;
  std::vector<std::uint64_t> table_ = std::vector<std::uint64_t>(update_source::cells);
  batch batch_;
  std::size_t rounds_left_ = 0;
  std::uint64_t total_ = 0;
};

caf::behavior root(caf::event_based_actor* self, comm::team team, const options& chosen) {
  const auto own = std::make_shared<histogram>(self, team, chosen);
  own->start_batch();
  const auto on_tick = [own](caf::tick_atom) { own->send_round(); };
  if (chosen.api == "actor") return {[own](std::uint32_t cell) { own->add(cell); }, on_tick};
  return {comm::batch<std::uint32_t>([own](std::span<std::uint32_t> cells) {
            for (const std::uint32_t cell : cells) own->add(cell);
          }),
          on_tick};
}

}  // namespace

int run_mail_histogram(const options& chosen) {
  return comm::run(comm::run_options{}, root, chosen);
}

}  // namespace bench
