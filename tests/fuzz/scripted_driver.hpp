// A link with remote memory that leads nowhere: a test says what arrives, and how each transfer ends.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "libcomm/driver.hpp"

namespace comm::fuzz {

using namespace comm::detail;

enum class memory_mode : std::uint8_t { none, by_cpu, by_nic, count };

/// It touches all memory that the worker says is valid, so that AddressSanitizer sees where that is untrue.
class scripted_driver final : public driver, link, descriptor_link, remote_memory {
  class registrar;
  /// Shared with the registrars, which may outlive the driver.
  struct exposure_table {
    std::map<std::uint64_t, bytes_view> exposed;
    std::uint64_t last_key;
    bool peers_are_writing;
  };
  std::shared_ptr<exposure_table> table_ = std::make_shared<exposure_table>();

public:
  static constexpr const char* name = "scripted";

  struct line {
    /// The latest frames that the worker has sent, and the test has not taken.
    std::deque<bytes> sent;
    bool is_jammed = false;
    bool is_closed = false;
    bool awaits_drained = false;
  };

  scripted_driver(const driver_context& context, memory_mode mode) : events_{context.events}, mode_{mode} {}

  // These take effect at the next poll.
  void call(worker_id id) { callers_.push_back(id); }
  void receive(int peer, bytes_view frame, descriptor fd = {});
  void hang_up(int peer) { arrivals_.push_back({peer}); }
  /// Ends the oldest transfer, and says whether there was one.
  bool end_transfer(errc outcome);

  line& operator[](int peer) { return lines_[peer]; }
  /// Makes `reclaim` fail.
  bool& peers_are_writing = table_->peers_are_writing;

  [[nodiscard]] driver_traits describe() const override;
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {}; }
  link* as_link() noexcept override { return this; }
  descriptor_link* as_descriptor_link() noexcept override { return this; }
  remote_memory* as_remote_memory() noexcept override { return mode_ == memory_mode::none ? nullptr : this; }
  std::size_t poll() override;
  bool arm() override { return false; }

private:
  /// Without a frame it is the end of the link.
  struct arrival {
    int peer;
    bytes frame;
    descriptor fd;
  };

  struct job {
    transfer work;
    bool writes;
    std::optional<errc> outcome;
  };

  void connect(int /*peer*/, const worker_address& /*address*/) override {}
  send_result try_send(int peer, bytes_view head, bytes_view body) override;
  send_result try_pass(int peer, bytes_view frame, int /*fd*/) override { return try_send(peer, frame, {}); }
  void close(int peer) override { lines_[peer].is_closed = true; }

  status attach(int /*peer*/, const worker_address& /*address*/) override { return {}; }
  void detach(int peer) override { detached_.insert(peer); }
  std::unique_ptr<memory_registrar> make_registrar(int peer) override;
  void get(const transfer& work) override { jobs_.push_back({work, false}); }
  void put(const transfer& work) override { jobs_.push_back({work, true}); }
  void give_up(std::uint64_t id) override;

  std::size_t deliver();
  std::size_t report_transfers();

  driver_events& events_;
  memory_mode mode_;
  std::vector<worker_id> callers_;
  std::vector<arrival> arrivals_;
  std::map<int, line> lines_;
  std::vector<job> jobs_;
  std::set<int> detached_;
};

}  // namespace comm::fuzz
