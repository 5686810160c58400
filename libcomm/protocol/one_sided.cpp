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

void access_initiator::submit(request_state& request) {
  const std::size_t limit = port_.config().backlog_limit / sizeof(request_state);
  if (waiting_.size() >= limit && request.kind != op::fence)
    return finish(request, {errc::overloaded, std::to_string(limit) + " accesses already wait for " +
                                                  port_.peer_name() + " (wait for them, or raise COMM_BACKLOG_LIMIT)"});
  waiting_.push_back(&request);
  advance();
}

void access_initiator::advance() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    request_state& next = *waiting_.front();
    if (next.kind == op::flush)
      flushes_.emplace_back(last_id_, &next);
    else if (next.kind == op::fence ? !running_.empty() : running_.size() >= window)
      break;
    else if (next.kind == op::fence || next.memory.empty())
      finish(next);
    else
      start(next);
  }
  for (; !flushes_.empty() && (running_.empty() || running_.begin()->first > flushes_.front().first);
       flushes_.pop_front())
    finish(*flushes_.front().second);
  std::erase_if(quiescing_, [this](std::uint64_t number) {
    const auto uses_it = [&](const auto& each) { return region_of(*each.second.request) == number; };
    if (std::any_of(running_.begin(), running_.end(), uses_it)) return false;
    port_.send({.kind = frame_kind::quiesced, .id = number});
    return true;
  });
}

void access_initiator::start(request_state& request) {
  const std::uint64_t id = ++last_id_;
  auto& access = running_.emplace_hint(running_.end(), id, running{&request})->second;
  const remote_key& key = messenger_access::keys_of(request.extra->remote)[port_.route().key_index];
  if (!port_.route().has_memory || key == remote_key{}) return start_by_frames(id, access);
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
    access.transfer = port_.put(key, request.extra->offset, request.memory, done);
  else
    access.transfer = port_.get(key, request.extra->offset, request.memory, done);
}

void access_initiator::start_by_frames(std::uint64_t id, running& access) {
  const request_state& request = *access.request;
  access.by_memory = false;
  port_.send({.kind = request.kind == op::put ? frame_kind::write : frame_kind::read,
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
  quiescing_.push_back(head.id);
  advance();
}

bool access_initiator::interrupt(const ticket& which, errc why) {
  const auto reason = [&](const request_state& request) {
    return interruption(request, why, "accessing the memory of " + port_.peer_name());
  };
  request_state* unstarted = nullptr;
  std::erase_if(waiting_, [&](auto* each) { return is_ticket_of(which, *each) && (unstarted = each) != nullptr; });
  std::erase_if(flushes_,
                [&](auto& each) { return is_ticket_of(which, *each.second) && (unstarted = each.second) != nullptr; });
  if (unstarted != nullptr) {
    finish(*unstarted, reason(*unstarted));
    advance();
    return true;
  }
  const auto at =
      std::find_if(running_.begin(), running_.end(), [&](auto& e) { return is_ticket_of(which, *e.second.request); });
  if (at == running_.end()) return false;
  if (why == errc::cancelled) return true;
  at->second.failure = reason(*at->second.request);
  if (at->second.by_memory) {
    port_.give_up(at->second.transfer);
    return true;
  }
  port_.send({.kind = frame_kind::accessed, .code = errc::cancelled, .id = at->first});
  end(at, at->second.failure);
  return true;
}

void access_initiator::fail(const status& reason) {
  for (auto* request : std::exchange(waiting_, {})) finish(*request, reason);
  for (auto& flush : std::exchange(flushes_, {})) finish(*flush.second, reason);
  for (auto at = running_.begin(); at != running_.end();) {
    at->second.failure = reason;
    // The owner waits for no writer that has said goodbye.
    if (const auto current = at++; current->second.by_memory)
      port_.give_up(current->second.transfer);
    else
      end(current, reason);
  }
}

void access_target::on_request(const control_head& head, byte_reader& rest) {
  const auto answer = [&](errc code) { port_.send({.kind = frame_kind::accessed, .code = code, .id = head.id}); };
  const auto found = regions_.find(read_head<std::uint64_t>(rest));
  if (found == regions_.end() || !*found->second.open) return answer(errc::withdrawn);
  const auto& [memory, handle, open] = found->second;
  if (head.size == 0 || head.offset > memory.size() || head.size > memory.size() - head.offset)
    return answer(errc::out_of_bounds);
  const auto part = memory.subspan(head.offset, head.size);
  if (head.kind == frame_kind::read) return port_.send_stream({frame_kind::read_chunk, head.id, part, 0, open});
  if (!handle.writable()) return answer(errc::refused);
  if (writes_.size() >= access_initiator::window) malformed("more puts at once than it may");
  writes_[head.id] = {part, open};
}

void access_target::on_chunk(const chunk_head& head, bytes_view data) {
  const auto at = writes_.find(head.id);
  if (at == writes_.end()) return;
  auto& [rest, open] = at->second;
  if (data.size() > rest.size()) malformed("a put that is longer than it said");
  if (*open) {
    copy_bytes(rest.data(), data.data(), data.size());
    rest = rest.subspan(data.size());
    if (!rest.empty()) return;
  }
  port_.send({.kind = frame_kind::accessed, .code = *open ? errc::ok : errc::withdrawn, .id = head.id});
  writes_.erase(at);
}

}  // namespace comm::detail
