// The owner's side of one-sided memory. The frames are described in one_sided.hpp.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "libcomm/memory/segment.hpp"
#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

/// A write that is under way takes about this long.
inline constexpr duration writer_check_interval = std::chrono::microseconds{200};

/// The worker, as its regions see it.
class region_port {
public:
  virtual void send(int peer, const control_head& head, bytes_view body) = 0;
  virtual void send_stream(int peer, stream data) = 0;
  /// Calls `use` with all the peers that may have begun to access this worker's memory.
  virtual void list_accessors(std::function<void(const std::vector<int>&)> use) = 0;
  [[nodiscard]] virtual std::string name_of(int peer) const = 0;
  virtual void run_after(duration delay, std::function<void()> action) = 0;

protected:
  ~region_port() = default;
};

/// The memory that a worker has exposed. It serves the accesses that come as frames, and sees withdrawals through.
class region_table {
public:
  region_table(region_port& port, worker_id self) : port_{port}, self_{self} {}

  void add_driver(std::uint16_t tag, std::unique_ptr<memory_registrar> registrar);
  /// `number` is new. `lender` stands for the actor whose memory it is, if any, and is held as long as the region.
  region expose(std::uint64_t number, bytes_view memory, permission mode, std::shared_ptr<const void> lender);
  void withdraw(request_state& request);
  /// Withdraws the lender's regions, and holds `token` while a peer can write one.
  void recall(const void* lender, const recall_token& token);
  /// Ends a withdrawal whose time is up.
  void expire(request_state& request);

  /// These two throw `comm::error` for what a peer wrote wrong.
  void on_control(int peer, const control_head& head, bytes_view body);
  void on_chunk(int peer, const chunk_head& head, bytes_view data);
  void on_peer_lost(int peer);

  /// The peer's link was cut while it may be running. It answers no withdrawal, but `probe` sees whether it writes.
  void on_writer_cut_off(std::uint16_t driver, std::shared_ptr<memory_registrar> probe);

  /// Stops all new accesses. True if a region is writable.
  bool withdraw_all();
  /// A peer that was cut off is in the midst of a write.
  [[nodiscard]] bool is_being_written() const;
  /// Fails the withdrawals, and frees all keys.
  void close(const status& reason);

private:
  struct exposed {
    std::span<std::byte> memory;
    region handle;
    std::vector<driver_key> keys;
    std::shared_ptr<bool> open = std::make_shared<bool>(true);
    /// While it is being withdrawn: the request, if it still waits, and the peers that have not answered.
    request_state* withdrawal = nullptr;
    std::set<int> awaited;
    std::shared_ptr<const void> lender;
    recall_token recall;
    std::unique_ptr<segment_exposure> mapping;
  };

  struct writing {
    std::span<std::byte> rest;
    std::shared_ptr<bool> open;
  };

  struct accessor {
    std::map<std::uint64_t, writing> writes;
    /// The withdrawn regions for which it has not answered.
    std::set<std::uint64_t> owed;
  };

  struct cut_off_writer {
    std::uint16_t driver;
    std::shared_ptr<memory_registrar> probe;
    /// It has no key of a later region.
    std::uint64_t last_region;
  };

  [[nodiscard]] bool is_being_written(const exposed& region) const;
  void serve(int peer, const control_head& head, byte_reader rest);
  void serve_update(int peer, const control_head& head, std::span<std::byte> word, byte_reader operands);
  void shut(exposed& region);
  void begin_withdrawal(std::uint64_t number, exposed& region);
  void ask_accessors(std::uint64_t number, const std::vector<int>& peers);
  void stop_awaiting(std::uint64_t number, int peer);
  void release(std::uint64_t number);

  region_port& port_;
  worker_id self_;
  std::map<std::uint16_t, std::unique_ptr<memory_registrar>> registrars_;
  /// In the order of their drivers, so that the fastest get their keys into the handles.
  std::vector<std::uint16_t> drivers_;
  std::map<std::uint64_t, exposed> regions_;
  /// The regions' numbers, by lender.
  std::set<std::pair<std::uintptr_t, std::uint64_t>> lent_;
  /// The regions whose last withdrawal has timed out.
  std::set<std::uint64_t> overdue_;
  std::map<int, accessor> accessors_;
  /// The oldest first.
  std::deque<cut_off_writer> cut_off_;
};

}  // namespace comm::detail
