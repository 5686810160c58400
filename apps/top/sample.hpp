#pragma once

#include <chrono>
#include <map>
#include <tuple>

#include <comm/live.hpp>

namespace app {

struct rate {
  double messages = 0;
  double bytes = 0;
};

struct rates {
  rate sent;
  rate received;
};

/// One sample of the running jobs, with each peer's traffic rates since the previous sample.
class sample {
public:
  explicit sample(const sample* earlier = nullptr) {
    const double seconds = earlier != nullptr ? std::chrono::duration<double>{taken_ - earlier->taken_}.count() : 0;
    const auto growth = [&](const comm::live::traffic& from, const comm::live::traffic& to) {
      return rate{static_cast<double>(to.messages - from.messages) / seconds,
                  static_cast<double>(to.bytes - from.bytes) / seconds};
    };
    for (const auto& job : found.jobs)
      for (const auto& rank : job.ranks)
        for (const auto& peer : rank.peers) {
          const key name{job.id, rank.number, peer.number};
          reading& now = readings_[name] = {peer.sent, peer.received};
          if (earlier == nullptr || !earlier->readings_.contains(name)) continue;
          const reading& before = earlier->readings_.at(name);
          now.speed = {growth(before.sent, peer.sent), growth(before.received, peer.received)};
        }
  }

  [[nodiscard]] const rates& rates_of(const comm::live::job& job, const comm::live::rank& rank,
                                      const comm::live::peer& peer) const {
    return readings_.at({job.id, rank.number, peer.number}).speed;
  }

  comm::live::survey found = comm::live::look();

private:
  using key = std::tuple<std::string, int, int>;

  struct reading {
    comm::live::traffic sent;
    comm::live::traffic received;
    rates speed;
  };

  std::chrono::steady_clock::time_point taken_ = std::chrono::steady_clock::now();
  std::map<key, reading> readings_;
};

}  // namespace app
