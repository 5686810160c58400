#include "libcomm/protocol/one_sided.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

std::uint64_t region_of(const request_state& request) {
  return messenger_access::number_of(request.extra->remote);
}

bool is_atomic(const request_state& request) {
  return request.extra->update.kind != atomic_kind::none;
}

void give_word(std::uint64_t word, std::span<std::byte> into) {
  std::memcpy(into.data(), &word, std::min(into.size(), sizeof word));
}

status refusal(errc code, const std::string& owner) {
  if (code == errc::ok) return {};
  if (code == errc::withdrawn) return {code, owner + " has withdrawn the region"};
  if (code == errc::out_of_bounds) return {code, "the access is outside the region of " + owner};
  if (code == errc::invalid_argument)
    return {code, "the address of an atomic in the region of " + owner + " is no multiple of its size"};
  return {errc::refused, "the region of " + owner + " is read-only (expose it with permission::writable)"};
}

}  // namespace

void access_initiator::open() {
  is_open_ = true;
  may_map_ = port_.route().passes_descriptors;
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
  const mapped_region* mapped = may_map_ ? mappings_.find(request.extra->remote) : nullptr;
  std::size_t copied = 0;
  if (auto outcome = mapped != nullptr ? access_mapping(mapped, request, copied) : std::nullopt)
    return finish(request, std::move(*outcome));
  const std::uint64_t id = request.key = ++last_id_;
  request.waits_in = wait_stage::accessing;
  auto& access = running_.emplace_hint(running_.end(), id, running{&request})->second;
  if (mapped != nullptr) {
    access.by_mapping = true;
    access.received = copied;
    return port_.run_after({}, [this, id] { copy_next_piece(id); });
  }
  if (!port_.route().has_memory || is_atomic(request)) return start_by_frames(id, access);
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

std::optional<status> access_initiator::access_mapping(const mapped_region* mapped, request_state& request,
                                                       std::size_t& done) const {
  const auto withdrawn = [this] { return refusal(errc::withdrawn, port_.peer_name()); };
  if (mapped == nullptr || !mapped->is_open()) return withdrawn();
  const std::size_t offset = request.extra->offset + done;
  const auto piece = request.memory.subspan(done, std::min(request.memory.size() - done, mapped_piece));
  if (is_atomic(request)) {
    const auto previous = apply_update(request.extra->update, mapped->memory.subspan(offset, piece.size()));
    if (!previous) return refusal(errc::invalid_argument, port_.peer_name());
    give_word(*previous, piece);
  } else if (!(request.kind == op::put ? store_to(*mapped, offset, piece) : load_from(*mapped, offset, piece))) {
    return withdrawn();
  }
  return (done += piece.size()) == request.memory.size() ? std::optional{status{}} : std::nullopt;
}

void access_initiator::copy_next_piece(std::uint64_t id) {
  const auto at = running_.find(id);
  if (at == running_.end()) return;
  request_state& request = *at->second.request;
  if (auto outcome = access_mapping(mappings_.find(request.extra->remote), request, at->second.received))
    return end(at, std::move(*outcome));
  port_.run_after({}, [this, id] { copy_next_piece(id); });
}

void access_initiator::start_by_frames(std::uint64_t id, running& access, std::uint16_t wanted_key) {
  const request_state& request = *access.request;
  access.by_memory = false;
  if (const atomic_update& update = request.extra->update; is_atomic(request))
    return port_.send({.kind = frame_kind::update,
                       .small = static_cast<std::uint32_t>(update.kind),
                       .id = id,
                       .offset = request.extra->offset,
                       .size = request.memory.size()},
                      bytes_of(std::array{region_of(request), update.operand, update.expected}));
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
  if (access.by_memory || access.by_mapping || access.request->kind != op::get || is_atomic(*access.request) ||
      head.offset != access.received || data.size() > memory.size() - access.received)
    malformed("data that no get asked for");
  copy_bytes(memory.data() + access.received, data.data(), data.size());
  access.received += data.size();
  if (access.received == memory.size()) end(at, {});
}

void access_initiator::on_accessed(const control_head& head) {
  const auto at = running_.find(head.id);
  if (at == running_.end() || at->second.by_memory || at->second.by_mapping) return;
  if (const request_state& request = *at->second.request; head.code == errc::ok && request.kind == op::get) {
    if (!is_atomic(request)) malformed("the end of a get without its data");
    give_word(head.offset, request.memory);
  }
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
  mappings_.forget(head.id);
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
  if (!at->second.by_mapping) port_.send({.kind = frame_kind::accessed, .code = errc::cancelled, .id = at->first});
  end(at, reason);
}

void access_initiator::fail(const status& reason) {
  may_map_ = false;
  mappings_.clear();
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
