#pragma once

#include <deque>
#include <map>
#include <set>

#include "libcomm/driver.hpp"
#include "transports/sim/rng.hpp"

namespace comm::detail {

/// Which real driver the remote memory behaves like.
enum class sim_memory {
  none,
  /// A driver of its own that copies piece by piece, as `cma`.
  by_cpu,
  /// Part of the link, as on `ofi`: a put that has started cannot be stopped.
  by_nic,
};

struct sim_options {
  duration longest_delay = std::chrono::microseconds{50};
  std::size_t max_frame = 4096;
  /// Bytes on their way in one direction, past which the link is full.
  std::size_t capacity = 16384;
  /// Frames leave only at the sender's next poll, and die with it until then.
  bool holds_frames = false;
  sim_memory memory = sim_memory::none;
  /// The most that remote memory moves in one step.
  std::size_t piece = 65536;
  /// One in so many steps of remote memory finds access refused; 0 for none.
  unsigned refusal_odds = 0;
};

/// A network for many workers on one thread. Its seed decides every delay, and its clock moves only when told to.
/// Workers sit at numbered stations, because their ids are random and must not decide anything.
class sim_network final : public time_source {
public:
  sim_network(int stations, const sim_options& shape, rng random);

  [[nodiscard]] time_point now() const noexcept override { return now_; }
  void advance_to(time_point when) noexcept { now_ = std::max(now_, when); }
  /// When the next frame or death reaches the station.
  [[nodiscard]] time_point next_arrival(int at) const;

  /// For a restarted or new rank. Gives its number.
  int add_station();

  /// The network must outlive its drivers, their registrars and their probes. A station's link comes first.
  std::unique_ptr<driver> make_link(int at, const driver_context& context);
  std::unique_ptr<driver> make_memory(int at, const driver_context& context);

  /// Counts a step of the station: a turn, a frame, a piece of a transfer. False if it has not lived to take it.
  bool step(int at);
  [[nodiscard]] std::uint64_t steps(int at) const { return stations_[at].steps; }
  /// Cuts the station off as if its process were killed: what it had sent arrives, then its death.
  void kill(int at);
  /// The same once it has taken so many steps, even in the midst of a turn.
  void kill_after(int at, std::uint64_t steps) { stations_[at].last_step = steps; }
  [[nodiscard]] bool was_killed(int at) const { return stations_[at].killed; }

  /// Withholds all packets between two stations, deaths too, and stalls their remote memory. Each side gives up its
  /// connection after 0.9 to 1.0 of its `silence_timeout`, and the other side hears of that after the heal.
  void cut(int a, int b);
  /// Delivers what was withheld, in order. Two stations that have been cut may connect again, which others cannot.
  void heal(int a, int b);
  [[nodiscard]] bool is_cut(int a, int b) const;

  /// Called whenever something sets out for a station, or it has other work at that time.
  std::function<void(int to, time_point arrival)> on_posted;
  /// Called as a frame arrives, if set.
  std::function<void(int from, int to, bytes_view frame)> on_delivery;

private:
  class link_driver;
  class memory_driver;
  class probe;
  class registrar;

  struct packet {
    /// `timed_out` is a station's note to itself that `from` has been silent; `given_up` tells that to the other side.
    enum { opened, frame, room, closed, timed_out, given_up } kind;
    bytes data;
    std::size_t freed = 0;
    int from = 0;
    /// Which of the two stations' successive connections it belongs to.
    unsigned generation = 0;
  };

  /// The `closed` of a death ends a connection of any generation.
  static constexpr unsigned any_generation = ~0U;

  struct connection {
    int peer;
    unsigned generation;
    bool is_open = true;
  };

  struct timeout {
    int station;
    unsigned generation;
    time_point when;
  };

  /// What lies between two stations that have been cut at some time.
  struct cable {
    bool is_cut = false;
    /// Of both directions, in the order sent.
    std::vector<packet> withheld;
    std::vector<timeout> timeouts;
    /// For the next connection.
    unsigned generation = 0;
    /// How many timeouts have expired.
    unsigned losses = 0;
  };

  struct exposure {
    std::span<std::byte> memory;
    bool open = true;
    /// Stations that have found it open and are about to write.
    std::set<int> writers;
  };

  /// A piece whose writer has lost its CPU between the check of the guard and the copy.
  struct late_write {
    int owner;
    std::uint64_t number;
    std::size_t offset;
    bytes data;
  };

  struct station {
    worker_id id = 0;
    duration silence_timeout{};
    bool gone = false;
    bool killed = false;
    std::uint64_t steps = 0;
    std::uint64_t last_step = ~std::uint64_t{0};
    /// Equal times keep the order of insertion.
    std::multimap<time_point, packet> inbox;
    /// For each station that it has sent anything to.
    std::map<int, time_point> last_arrival;
    /// Stations with which either side has opened a connection.
    std::set<int> contacts;
    /// The latest with each station that has ever been connected.
    std::map<int, connection> connections;
    std::map<std::uint64_t, exposure> exposures;
    std::uint64_t last_exposure = 0;
    std::optional<late_write> writing;
  };

  void post(int from, int to, packet item);
  void leave(int at);
  /// Completes the station's `late_write`. Its thread is inside that copy, so this precedes its next action.
  void finish_write(int at);

  cable* cable_between(int a, int b);
  /// For the open connection of `at` across a cut.
  void start_timeout(int at, int other);
  /// Drops what each side that has given up had sent, and withholds the news of that instead.
  void expire_timeouts(cable& line);
  /// Nothing if `at` cannot start a connection with `other`.
  std::optional<unsigned> generation_to_dial(int at, int other);
  unsigned losses_between(int a, int b);
  std::unique_ptr<death_probe> make_probe(int at, worker_id peer);

  sim_options shape_;
  rng random_;
  time_point now_ = time_point{} + std::chrono::hours{1};
  /// Drivers hold references into it.
  std::deque<station> stations_;
  std::map<std::pair<int, int>, cable> cables_;
  std::map<worker_id, int> station_of_;
};

}  // namespace comm::detail
