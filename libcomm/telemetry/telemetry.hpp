// Records metrics for `comm-top` and events for `COMM_TRACE`. Call it only on the loop, unless a function says
// otherwise.
#pragma once

#include "libcomm/telemetry/stats_segment.hpp"

namespace comm::detail {

class peer_port;
class timeline;

/// Counts, and traces if that is on, the messages to and from one peer.
class peer_meter {
public:
  peer_meter(peer_row& row, timeline* trace, int peer) noexcept : row_{&row}, trace_{trace}, peer_{peer} {}

  [[nodiscard]] peer_row& row() const noexcept { return *row_; }
  [[nodiscard]] bool is_tracing() const noexcept { return trace_ != nullptr; }

  /// Call it and `sent_mail` before the message goes to `port`, where a trace may put its time ahead of it.
  void sent_tag(peer_port& port, std::uint32_t context, std::uint64_t tag, std::size_t size) const {
    row_->sent.add(size);
    if (trace_ != nullptr) trace_sent_tag(port, context, tag, size);
  }
  /// Gives the message's sequence number, which the trace uses to link it to its send. 0 without a trace.
  [[nodiscard]] std::uint64_t arrived_tag(std::size_t size) const {
    row_->received.add(size);
    return trace_ != nullptr ? trace_arrived_tag() : 0;
  }
  void matched_tag(std::uint64_t number, std::uint32_t context, std::uint64_t tag, std::size_t size) const {
    if (number != 0) trace_matched_tag(number, context, tag, size);
  }
  /// `size` is that of all `count` messages. The trace ties their ends together by counting.
  void sent_mail(peer_port& port, std::uint64_t actor, std::size_t size, std::size_t count = 1) const {
    for (std::size_t left = count; left != 0 && trace_ != nullptr; --left) {
      row_->sent.add(size / count + (left == 1 ? size % count : 0));
      trace_sent_mail(port, actor, size / count);
    }
    if (trace_ == nullptr) row_->sent.add(size, count);
  }
  void delivered_mail(std::uint64_t actor, std::size_t size, std::size_t count = 1) const {
    for (std::size_t left = count; left != 0 && trace_ != nullptr; --left) {
      row_->received.add(size / count + (left == 1 ? size % count : 0));
      trace_delivered_mail(actor, size / count);
    }
    if (trace_ == nullptr) row_->received.add(size, count);
  }
  [[gnu::cold]] void on_send_time(std::uint64_t time) const;

private:
  [[gnu::cold]] void trace_sent_tag(peer_port& port, std::uint32_t context, std::uint64_t tag, std::size_t size) const;
  [[nodiscard, gnu::cold]] std::uint64_t trace_arrived_tag() const;
  [[gnu::cold]] void trace_matched_tag(std::uint64_t number, std::uint32_t context, std::uint64_t tag,
                                       std::size_t size) const;
  [[gnu::cold]] void trace_sent_mail(peer_port& port, std::uint64_t actor, std::size_t size) const;
  [[gnu::cold]] void trace_delivered_mail(std::uint64_t actor, std::size_t size) const;

  peer_row* row_;
  timeline* trace_;
  int peer_;
};

/// A worker's stats segment, and its timeline if tracing is on.
class telemetry : public stats_segment {
public:
  telemetry();
  ~telemetry();

  /// Call it before `meter_for`.
  void use(std::unique_ptr<timeline> trace);
  [[nodiscard]] timeline* trace() const noexcept { return trace_.get(); }
  /// Any thread may call this.
  [[nodiscard]] peer_meter meter_for(int peer) noexcept { return {row(peer), trace(), peer}; }

  /// Records a pending operation until `end_wait`. `fill(wait_slot&)` describes it. Null if no slot is free.
  template <class Fill>
  wait_slot* begin_wait(Fill fill) {
    wait_slot* slot = take_slot();
    if (slot == nullptr) return nullptr;
    fill(*slot);
    if (trace_) trace_began(*slot);
    return slot;
  }
  void end_wait(wait_slot& slot) {
    if (trace_) trace_ended(slot);
    give_back(slot);
  }

private:
  [[gnu::cold]] void trace_began(const wait_slot& slot);
  [[gnu::cold]] void trace_ended(const wait_slot& slot);

  std::unique_ptr<timeline> trace_;
  /// The slots for tracing when no stats segment is published.
  std::vector<wait_slot> own_slots_;
};

/// Records, while it lives, that an actor waits for a reply or that mail waits for an actor.
class shown_wait {
public:
  shown_wait(telemetry& view, wait_kind kind, int peer, std::uint64_t actor);
  shown_wait(const shown_wait&) = delete;
  shown_wait& operator=(const shown_wait&) = delete;
  ~shown_wait() {
    if (slot_ != nullptr) view_.end_wait(*slot_);
  }

private:
  telemetry& view_;
  wait_slot* slot_;
};

}  // namespace comm::detail
