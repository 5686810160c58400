#include "libcomm/protocol/outbox.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

constexpr std::size_t frames_per_pump = 64;
constexpr std::size_t chunks_per_pump = 8;
/// After this much a stream lets the next one go first, so that a huge message holds up no other.
constexpr std::size_t stream_quantum = std::size_t{16} << 20;

}  // namespace

outbox::outbox(driver& carrier, std::size_t max_frame, int peer, traffic& backlog)
    : link_{*carrier.as_link()},
      descriptors_{carrier.as_descriptor_link()},
      max_frame_{max_frame},
      peer_{peer},
      backlog_{backlog} {}

void outbox::queue(bytes_view head, bytes_view body, request_state* request, descriptor fd) {
  auto& waiting = frames_.emplace_back(frame{{head.begin(), head.end()}, request, std::move(fd)});
  backlog_.add(head.size() + body.size());
  if (request != nullptr) {
    request->waits_in = wait_stage::queued_frame;
    request->key = first_frame_ + frames_.size() - 1;
    show(*request);
  } else {
    waiting.own.insert(waiting.own.end(), body.begin(), body.end());
  }
  while (!blocked_ && !frames_.empty()) blocked_ = !pump_frame();
}

bool outbox::pump_frame() {
  auto& next = frames_.front();
  const bytes_view lent = next.request != nullptr ? next.request->memory : bytes_view{};
  const std::size_t size = next.own.size() + lent.size();
  send_result result{};
  std::size_t taken = size;
  if (next.fd) {
    result = descriptors_->try_pass(peer_, next.own, next.fd.get());
  } else if (size <= max_frame_) {
    result = link_.try_send(peer_, next.own, lent);
  } else {
    auto piece = next.done < next.own.size() ? bytes_view{next.own}.subspan(next.done)
                                             : lent.subspan(next.done - next.own.size());
    taken = std::min(piece.size(), max_frame_ - sizeof(fragment_head));
    result = link_.try_send(peer_, bytes_of(fragment_head{.size = size}), piece.first(taken));
  }
  if (result == send_result::full) return false;
  next.done += taken;
  const bool whole = next.done == size;
  accepted(result, whole ? next.request : nullptr);
  if (!whole) return true;
  frames_.pop_front();
  ++first_frame_;
  backlog_.remove(size);
  return true;
}

bool outbox::pump_stream() {
  auto& next = streams_.front();
  if (*next.open) {
    const std::size_t size = std::min(next.data.size(), (max_frame_ - sizeof(chunk_head)) / 1024 * 1024);
    const chunk_head head{.kind = next.kind, .id = next.id, .offset = next.offset};
    if (link_.try_send(peer_, bytes_of(head), next.data.first(size)) == send_result::full) return false;
    next.data = next.data.subspan(size);
    next.offset += size;
    streamed_in_turn_ += size;
    if (!next.data.empty()) {
      if (streamed_in_turn_ < stream_quantum) return true;
      streams_.push_back(std::move(next));
    }
  }
  streams_.pop_front();
  streamed_in_turn_ = 0;
  return true;
}

std::size_t outbox::pump() {
  std::size_t count = 0;
  for (; !blocked_ && !frames_.empty() && count < frames_per_pump; ++count) blocked_ = !pump_frame();
  for (; !blocked_ && frames_.empty() && !streams_.empty() && count < chunks_per_pump; ++count)
    blocked_ = !pump_stream();
  return count;
}

void outbox::on_drained() {
  blocked_ = holding_ = false;
  held_.clear_and_dispose([](request_state* request) { finish(*request); });
}

void outbox::expire(request_state& request, const std::string& peer_name) {
  if (request.waits_in == wait_stage::held_frame) {
    unlink(held_, request);
  } else {
    frame& waiting = frames_[request.key - first_frame_];
    waiting.own.insert(waiting.own.end(), request.memory.begin(), request.memory.end());
    waiting.request = nullptr;
  }
  finish(request, interruption(request, errc::timed_out, "sending to " + peer_name));
}

void outbox::fail(const status& reason) {
  fail_all(held_, reason);
  for (auto& waiting : std::exchange(frames_, {}))
    if (waiting.request != nullptr) finish(*waiting.request, reason);
  streams_.clear();
  backlog_ = {};
}

}  // namespace comm::detail
