#pragma once

#include <deque>

#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

/// What a link has not yet taken for one peer. Frames keep their order, and pass streams. Credit bounds it.
class outbox {
public:
  outbox(driver& carrier, std::size_t max_frame, int peer, traffic& backlog);

  /// A `request` lends `body`, its memory, and is finished when it has left; otherwise what must wait is copied.
  void send(bytes_view head, bytes_view body, request_state* request) {
    if (frames_.empty() && head.size() + body.size() <= max_frame_) {
      const auto result = link_.try_send(peer_, head, body);
      if (result != send_result::full) return accepted(result, request);
      blocked_ = true;
    }
    queue(head, body, request);
  }
  /// For a link that `never_holds`. False if the frame would have to wait, and then nothing has happened.
  bool try_send(bytes_view head, bytes_view body) {
    return frames_.empty() && head.size() + body.size() <= max_frame_ &&
           link_.try_send(peer_, head, body) == send_result::sent;
  }
  void send_descriptor(bytes_view head, descriptor fd) { queue(head, {}, nullptr, std::move(fd)); }
  void add(stream data) { streams_.push_back(std::move(data)); }

  /// Gives the link a bounded amount, and says how many frames it took.
  std::size_t pump();
  void on_drained();

  [[nodiscard]] bool can_pump() const noexcept { return !blocked_ && !(frames_.empty() && streams_.empty()); }
  /// Every frame is on its way.
  [[nodiscard]] bool flushed() const noexcept { return frames_.empty() && !holding_; }

  /// Ends a request that waits here, and whose time is up. Its frame still goes.
  void expire(request_state& request, const std::string& peer_name);
  void fail(const status& reason);

private:
  struct frame {
    /// The head, and the body too unless that is the request's memory, which may move meanwhile.
    bytes own;
    request_state* request;
    descriptor fd;
    std::size_t done = 0;
  };

  void accepted(send_result result, request_state* request) {
    holding_ |= result == send_result::held;
    if (request == nullptr) return;
    if (result != send_result::held) return finish(*request);
    request->waits_in = wait_stage::held_frame;
    held_.push_back(*request);
  }
  void queue(bytes_view head, bytes_view body, request_state* request, descriptor fd = {});
  bool pump_frame();
  bool pump_stream();

  link& link_;
  descriptor_link* descriptors_;
  std::size_t max_frame_;
  int peer_;
  traffic& backlog_;
  bool blocked_ = false;
  bool holding_ = false;
  std::deque<frame> frames_;
  /// The number of the first of them. A request's key is the number of its frame.
  std::uint64_t first_frame_ = 0;
  std::deque<stream> streams_;
  std::size_t streamed_in_turn_ = 0;
  request_list held_;
};

}  // namespace comm::detail
