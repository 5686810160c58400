// `kills-rank SEED ROUNDS`: in each round it exchanges tagged messages, mail and memory with every other rank, joins an
// allreduce, and checks every byte that it gets. A death stops nothing: what involves the dead rank has to fail, naming
// it, and all else has to succeed.
#include <cstring>
#include <iostream>

#include <comm/actors.hpp>

namespace {

constexpr std::size_t longest = 1 << 20;
constexpr std::size_t starts = 4096;
constexpr std::uint64_t region_tag = ~std::uint64_t{0};

std::uint64_t mixed(std::uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 27) * 0x94d049bb133111eb;
  return word ^ word >> 31;
}

class rank_actor final : public caf::event_based_actor {
public:
  rank_actor(caf::actor_config& config, comm::team world, std::uint64_t seed, std::int32_t rounds,
             std::span<std::byte> cells)
      : event_based_actor{config},
        world_{world},
        seed_{seed},
        rounds_{rounds},
        cells_{cells},
        theirs_(world.size()),
        heard_(world.size(), -1) {
    for (std::uint64_t number = 0; auto& word : pool_.writable<std::uint64_t>()) word = mixed(++number);
  }

  caf::behavior make_behavior() override {
    std::cout << "rank " << world_.rank() << " runs" << std::endl;
    const comm::region own = world_.expose(cells_, comm::permission::writable);
    for_others([&](int other) {
      await(other, world_.send(other, region_tag, comm::buffer::copy_of(std::span{&own, 1})), [](comm::sent&) {});
      await(other, world_.recv(other, region_tag),
            [=, this](comm::received& got) { theirs_[other] = got.data.view<comm::region>()[0]; });
    });
    return {[this](std::int32_t from, std::int32_t round, const comm::buffer& data) {
      require(round == ++heard_[from], "mail came out of order");
      require(data == content(use::mail, from, world_.rank(), round), "mail has wrong data");
      return data;
    }};
  }

private:
  enum class use : std::uint64_t { tag, mail, put };

  void require(bool promise, const std::string& otherwise) const {
    if (promise) return;
    std::cout << "BROKEN on rank " << world_.rank() << " in round " << round_ << ": " << otherwise << std::endl;
    std::_Exit(3);
  }

  void for_others(const std::function<void(int)>& visit) {
    for (int other = 0; other < world_.size(); ++other)
      if (other != world_.rank()) visit(other);
  }

  /// Small, about the thresholds, or large.
  [[nodiscard]] comm::buffer content(use what, int from, int to, int round) const {
    const std::uint64_t word = mixed(mixed(seed_ + round) + static_cast<std::uint64_t>(what) + 16 * from + 4096 * to);
    constexpr std::array<std::size_t, 4> limits{100, 8000, 70'000, longest};
    return pool_.slice(word % starts, (word >> 16) % limits[word >> 62]);
  }

  /// `other` is -1 if any rank may be the cause. Whoever has killed a rank checks that it is the one reported.
  void on_failure(int other, const comm::status& failure) {
    const std::string& text = failure.message();
    const std::size_t end = text.find(" is lost");
    require(failure.code() == comm::errc::peer_lost && end != std::string::npos, text);
    const int named = std::stoi(text.substr(text.rfind("rank ", end) + 5));
    require(other < 0 || other == named, "what waited for rank " + std::to_string(other) + " failed: " + text);
    if (lost_.insert(named).second) std::cout << "rank " << world_.rank() << " lost rank " << named << std::endl;
    settle();
  }

  template <class Result, class Then>
  void await(int other, comm::operation<Result> work, Then then) {
    ++awaited_;
    const std::function<void(Result&)> on_done = [this, then](Result& result) {
      then(result);
      settle();
    };
    const std::function<void(comm::failed&)> failed = [=, this](comm::failed& end) { on_failure(other, end.outcome); };
    std::move(work).then(this, on_done, failed);
  }

  void settle() {
    if (--awaited_ != 0) return;
    if (++round_ < rounds_) return start_round();
    if (round_ == rounds_) return wait_for_the_others();
    std::cout << "rank " << world_.rank() << " is done" << std::endl;
    quit();
  }

  void start_round() {
    for_others([this](int other) {
      exchange_tags(other);
      ask(other);
      if (theirs_[other]) put_and_get(other);
    });
    const auto terms = std::make_shared<std::vector<std::uint64_t>>(mixed(seed_ + round_) % 2 == 0 ? 3 : 20'000);
    for (std::size_t at = 0; at < terms->size(); ++at) (*terms)[at] = (world_.rank() + 1) * (at + round_);
    await(-1, world_.allreduce(*terms, comm::sum), [this, terms](comm::done&) {
      const std::uint64_t ranks = world_.size();
      for (std::size_t at = 0; at < terms->size(); ++at)
        if ((*terms)[at] != ranks * (ranks + 1) / 2 * (at + round_)) require(false, "an allreduce is wrong");
    });
  }

  void exchange_tags(int other) {
    comm::buffer data = content(use::tag, world_.rank(), other, round_);
    if (round_ % 4 == 3 && !data.empty()) {
      comm::buffer shared{data.size(), {comm::memory_kind::shared}};
      std::memcpy(shared.writable().data(), data.data(), data.size());
      data = std::move(shared);
    }
    await(other, world_.send(other, round_, data), [](comm::sent&) {});
    await(other, world_.recv(other, 0).mask(0), [=, this](comm::received& got) {
      require(got.tag == static_cast<std::uint64_t>(round_), "a message came out of order");
      require(got.data == content(use::tag, other, world_.rank(), round_), "a message has wrong data");
    });
  }

  void ask(int other) {
    const comm::buffer data = content(use::mail, world_.rank(), other, round_);
    ++awaited_;
    comm::mail(this, std::int32_t{world_.rank()}, round_, data)
        .request(world_[other], caf::infinite)
        .then(
            [=, this](const comm::buffer& answer) {
              require(answer == data, "an answer has wrong data");
              settle();
            },
            [=, this](caf::error& reason) { on_failure(other, comm::to_status(reason)); });
  }

  void put_and_get(int other) {
    const comm::buffer data = content(use::put, world_.rank(), other, round_);
    const std::size_t lane = world_.rank() * longest;
    await(other, world_.put(*theirs_[other], lane, data), [](comm::done&) {});
    world_.fence(other);
    await(other, world_.get(*theirs_[other], lane, comm::buffer{data.size()}),
          [=, this](comm::done& got) { require(got.data == data, "a get has not what was put"); });
  }

  /// They may still have requests for this actor.
  void wait_for_the_others() {
    for_others([this](int other) {
      await(other, world_.send(other, round_), [](comm::sent&) {});
      await(other, world_.recv(other, round_), [](comm::received&) {});
    });
  }

  comm::team world_;
  std::uint64_t seed_;
  std::int32_t rounds_;
  std::span<std::byte> cells_;
  comm::buffer pool_{starts + longest};
  std::vector<std::optional<comm::region>> theirs_;
  std::vector<int> heard_;
  std::set<int> lost_;
  std::int32_t round_ = -1;
  int awaited_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const char* size = std::getenv("COMM_SIZE");
  if (argc != 3 || size == nullptr || std::stoi(size) < 2) {
    std::cerr << "usage: comm-run -n N kills-rank SEED ROUNDS, with N of 2 or more\n";
    return 2;
  }
  // Peers may write it until the job has ended.
  comm::buffer cells{std::stoul(size) * longest};
  comm::detail::rank_program program{comm::register_types<>, comm::types<>()};
  program.spawn_root = [&](caf::actor_system& system, comm::team world) {
    return system.spawn<rank_actor>(world, std::stoull(argv[1]), std::stoi(argv[2]), cells.writable());
  };
  return comm::detail::run_rank({}, program);
}
