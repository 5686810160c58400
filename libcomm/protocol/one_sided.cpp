#include "libcomm/protocol/one_sided.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

std::uint64_t region_of(const request_state& request) {
  return messenger_access::number_of(request.extra->remote);
}

status refusal(errc code, const std::string& owner) {
  if (code == errc::ok) return {};
  if (code == errc::withdrawn) return {code, owner + " has withdrawn the region"};
  if (code == errc::out_of_bounds) return {code, "the access is outside the region of " + owner};
  return {errc::refused, "the region of " + owner + " is read-only (expose it with permission::writable)"};
}

}  // namespace

void access_initiator::open() {
  is_open_ = true;
  advance();
}

void access_initiator::submit(request_state& request) {
  const std::size_t limit = port_.config().backlog_limit / sizeof(request_state);
  if (waiting_count_ >= limit && request.kind != op::fence)
    return finish(request, {errc::overloaded, std::to_string(limit) + " accesses already wait for " +
                                                  port_.peer_name() + " (wait for them, or raise COMM_BACKLOG_LIMIT)"});
  request.waits_in = wait_stage::awaiting_window;
  waiting_.push_back(request);
  ++waiting_count_;
  advance();
}

void access_initiator::advance() {
  while (is_open_ && !waiting_.empty()) {
    request_state& next = waiting_.front();
    if (next.kind != op::flush && (next.kind == op::fence ? !running_.empty() : running_.size() >= window)) break;
    waiting_.pop_front();
    --waiting_count_;
    if (next.kind == op::flush) {
      next.waits_in = wait_stage::awaiting_flush;
      next.key = last_id_;
      flushes_.push_back(next);
    } else if (next.kind == op::fence || next.memory.empty()) {
      finish(next);
    } else {
      start(next);
    }
  }
  while (!flushes_.empty() && (running_.empty() || running_.begin()->first > flushes_.front().key))
    flushes_.pop_front_and_dispose([](request_state* flush) { finish(*flush); });
  std::erase_if(quiescing_, [this](std::uint64_t number) {
    const auto uses_it = [&](const auto& each) { return region_of(*each.second.request) == number; };
    if (std::any_of(running_.begin(), running_.end(), uses_it)) return false;
    port_.send({.kind = frame_kind::quiesced, .id = number});
    return true;
  });
}

const remote_key* access_initiator::key_for(const request_state& request) const {
  if (const auto* key = messenger_access::key_of(request.extra->remote, port_.route().memory_driver)) return key;
  const auto fetched = fetched_keys_.find(region_of(request));
  return fetched != fetched_keys_.end() ? &fetched->second : nullptr;
}

void access_initiator::on_key(const control_head& head, byte_reader& rest) {
  const auto key = read_head<remote_key>(rest);
  const auto asked = [&](const auto& each) { return region_of(*each.second.request) == head.id; };
  if (std::ranges::any_of(running_, asked)) fetched_keys_[head.id] = key;
}

void access_initiator::start(request_state& request) {
  const std::uint64_t id = request.key = ++last_id_;
  request.waits_in = wait_stage::accessing;
  auto& access = running_.emplace_hint(running_.end(), id, running{&request})->second;
  if (!port_.route().has_memory) return start_by_frames(id, access);
  const remote_key* key = key_for(request);
  if (key == nullptr) return start_by_frames(id, access, port_.route().memory_driver);
  access.by_memory = true;
  auto done = [this, id](const status& outcome) {
    const auto at = running_.find(id);
    if (outcome.ok()) return end(at, {});
    if (!at->second.failure.ok()) return end(at, at->second.failure);
    if (outcome.code() == errc::withdrawn) return end(at, refusal(errc::withdrawn, port_.peer_name()));
    // Frames either do it, or the link tells that the peer is dead.
    start_by_frames(id, at->second);
  };
  if (request.kind == op::put)
    access.transfer = port_.put(*key, request.extra->offset, request.memory, done);
  else
    access.transfer = port_.get(*key, request.extra->offset, request.memory, done);
}

void access_initiator::start_by_frames(std::uint64_t id, running& access, std::uint16_t wanted_key) {
  const request_state& request = *access.request;
  access.by_memory = false;
  port_.send({.kind = request.kind == op::put ? frame_kind::write : frame_kind::read,
              .small = wanted_key,
              .id = id,
              .offset = request.extra->offset,
              .size = request.memory.size()},
             bytes_of(region_of(request)));
  if (request.kind != op::put) return;
  access.open = std::make_shared<bool>(true);
  port_.send_stream({frame_kind::write_chunk, id, request.memory, 0, access.open});
}

void access_initiator::end(running_map::iterator at, status outcome) {
  if (at->second.open) *at->second.open = false;
  finish(*at->second.request, std::move(outcome));
  running_.erase(at);
  advance();
}

void access_initiator::on_chunk(const chunk_head& head, bytes_view data) {
  const auto at = running_.find(head.id);
  if (at == running_.end()) return;
  auto& access = at->second;
  const auto memory = access.request->memory;
  if (access.by_memory || access.request->kind != op::get || head.offset != access.received ||
      data.size() > memory.size() - access.received)
    malformed("data that no get asked for");
  copy_bytes(memory.data() + access.received, data.data(), data.size());
  access.received += data.size();
  if (access.received == memory.size()) end(at, {});
}

void access_initiator::on_accessed(const control_head& head) {
  const auto at = running_.find(head.id);
  if (at == running_.end() || at->second.by_memory) return;
  if (head.code == errc::ok && at->second.request->kind == op::get) malformed("the end of a get without its data");
  end(at, refusal(head.code, port_.peer_name()));
}

void access_initiator::on_quiesce(const control_head& head) {
  // The owner has stopped streaming, so a get by frames that is not whole by now never will be.
  std::vector<std::uint64_t> cut_off;
  for (const auto& [id, access] : running_)
    if (!access.by_memory && access.request->kind == op::get && region_of(*access.request) == head.id)
      cut_off.push_back(id);
  for (const auto id : cut_off) end(running_.find(id), refusal(errc::withdrawn, port_.peer_name()));
  fetched_keys_.erase(head.id);
  quiescing_.push_back(head.id);
  advance();
}

void access_initiator::interrupt(request_state& request, errc why) {
  const status reason = interruption(request, why, "accessing the memory of " + port_.peer_name());
  if (request.waits_in != wait_stage::accessing) {
    const bool is_flush = request.waits_in == wait_stage::awaiting_flush;
    unlink(is_flush ? flushes_ : waiting_, request);
    waiting_count_ -= is_flush ? 0 : 1;
    finish(request, reason);
    return advance();
  }
  if (why == errc::cancelled) return;
  const auto at = running_.find(request.key);
  at->second.failure = reason;
  if (at->second.by_memory) return port_.give_up(at->second.transfer);
  port_.send({.kind = frame_kind::accessed, .code = errc::cancelled, .id = at->first});
  end(at, reason);
}

void access_initiator::fail(const status& reason) {
  fail_all(waiting_, reason);
  waiting_count_ = 0;
  fail_all(flushes_, reason);
  for (auto at = running_.begin(); at != running_.end();) {
    at->second.failure = reason;
    // The owner waits for no writer that has said goodbye.
    if (const auto current = at++; current->second.by_memory)
      port_.give_up(current->second.transfer);
    else
      end(current, reason);
  }
}

}  // namespace comm::detail
