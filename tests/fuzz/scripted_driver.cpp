#include "tests/fuzz/scripted_driver.hpp"

#include "tests/fuzz/target.hpp"

namespace comm::fuzz {
namespace {

constexpr std::size_t max_frame = 4096;
constexpr std::size_t most_remembered = 256;

void touch(bytes_view memory) {
  if (memory.empty()) return;
  [[maybe_unused]] const volatile std::byte ends = memory.front() ^ memory.back();
}

}  // namespace

class scripted_driver::registrar final : public memory_registrar {
public:
  explicit registrar(std::shared_ptr<exposure_table> table) : table_{std::move(table)} {}
  ~registrar() override {
    for (const std::uint64_t key : keys_) table_->exposed.erase(key);
  }

  std::optional<remote_key> expose(std::span<std::byte> memory, access /*mode*/) override {
    const std::uint64_t key = ++table_->last_key;
    table_->exposed[key] = memory;
    keys_.insert(key);
    return remote_key{key};
  }
  void withdraw(const remote_key& key) override { table_->exposed.at(key[0]) = {}; }
  void release(const remote_key& key) override {
    COMM_ASSERT(keys_.erase(key[0]) == 1);
    table_->exposed.erase(key[0]);
  }
  bool reclaim(const remote_key& key) override {
    if (!table_->peers_are_writing) withdraw(key);
    return !table_->peers_are_writing;
  }

private:
  std::shared_ptr<exposure_table> table_;
  std::set<std::uint64_t> keys_;
};

driver_traits scripted_driver::describe() const {
  return {.name = name, .max_frame = max_frame, .copies_by_cpu = mode_ == memory_mode::by_cpu};
}

void scripted_driver::receive(int peer, bytes_view frame, descriptor fd) {
  if (!frame.empty()) arrivals_.push_back({peer, {frame.begin(), frame.end()}, std::move(fd)});
}

bool scripted_driver::end_transfer(errc outcome) {
  const auto oldest = std::ranges::find_if(jobs_, [](const job& each) { return !each.outcome; });
  if (oldest == jobs_.end()) return false;
  oldest->outcome = outcome;
  return true;
}

std::size_t scripted_driver::poll() {
  for (const worker_id id : std::exchange(callers_, {})) events_.admit(id);
  for (const auto& [key, memory] : table_->exposed) touch(memory);
  std::size_t done = deliver() + report_transfers();
  for (auto& [peer, each] : lines_) {
    if (each.is_jammed || each.is_closed || !std::exchange(each.awaits_drained, false)) continue;
    events_.on_drained(peer);
    ++done;
  }
  return done;
}

std::size_t scripted_driver::deliver() {
  auto arrived = std::exchange(arrivals_, {});
  for (auto& [peer, frame, fd] : arrived) {
    if (lines_[peer].is_closed) continue;
    if (frame.empty()) {
      close(peer);
      events_.on_closed(peer, {errc::peer_lost, "its process ended"});
    } else if (fd) {
      events_.on_descriptor(peer, frame, std::move(fd));
    } else {
      events_.on_frame(peer, frame);
    }
  }
  return arrived.size();
}

std::size_t scripted_driver::report_transfers() {
  return std::erase_if(jobs_, [this](const job& each) {
    touch(each.work.local);
    const auto outcome = detached_.contains(each.work.peer) ? errc::peer_lost : each.outcome;
    if (!outcome) return false;
    if (!each.writes) std::memset(each.work.local.data(), 0, each.work.local.size());
    events_.on_transferred(each.work.id, {*outcome, "the script says so"});
    return true;
  });
}

send_result scripted_driver::try_send(int peer, bytes_view head, bytes_view body) {
  COMM_ASSERT(head.size() + body.size() - 1 < max_frame);
  line& to = lines_[peer];
  to.awaits_drained |= to.is_jammed;
  if (to.is_jammed || to.is_closed) return send_result::full;
  if (to.sent.size() == most_remembered) to.sent.pop_front();
  to.sent.push_back(packed(head, body));
  return send_result::sent;
}

std::unique_ptr<memory_registrar> scripted_driver::make_registrar(int /*peer*/) {
  return std::make_unique<registrar>(table_);
}

void scripted_driver::give_up(std::uint64_t id) {
  for (job& each : jobs_)
    if (each.work.id == id && !each.outcome) each.outcome = errc::cancelled;
}

}  // namespace comm::fuzz
