#include "tests/fuzz/frame_player.hpp"

#include <unistd.h>

#include "libcomm/memory/shared_file.hpp"
#include "libcomm/protocol/frames.hpp"
#include "libcomm/request_state.hpp"
#include "libcomm/seal.hpp"

#include "libcomm/protocol/peer_port.hpp"

namespace comm::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t segment_size = 3 * 4096;
/// A receive without memory takes whatever size it is offered, so a careful caller probes first.
constexpr std::size_t largest_probed = std::size_t{128} << 10;

rig_shape shape_of(bytes_view input) {
  byte_reader in{steps_of(input).front()};
  return {in.get<std::uint8_t>() % 2, in.get<std::uint8_t>() % 2 == 0, choose<memory_mode>(in),
          static_cast<bulk_method>(in.get<std::uint8_t>() % 4)};
}

void fill_in(bytes& frame, std::uint64_t mark, std::uint64_t value) {
  for (void* at = frame.data(); !frame.empty() && (at = ::memmem(frame.data(), frame.size(), &mark, sizeof mark));)
    std::memcpy(at, &value, sizeof value);
}

}  // namespace

frame_player::frame_player(bytes_view input)
    : rig_{shape_of(input)},
      regions_{rig_.peers().expose(exposed_[0], permission::writable), rig_.peers().expose(exposed_[1])} {
  const auto steps = steps_of(input);
  for (const bytes_view step : std::span{steps}.subspan(1)) {
    play(step);
    if (!hurries_) rig_.turn();
  }
  rig_.turn();
}

frame_player::~frame_player() {
  rig_.link().peers_are_writing = false;
  rig_.pass(100ms);
  rig_.turn();
  rig_.close();
  COMM_ASSERT(outcomes_.size() == tickets_.size());
}

void frame_player::receive(bytes frame, descriptor fd) {
  if (frame.empty()) return;
  const auto kind = static_cast<frame_kind>(frame[0]);
  member_has_noticed_ |= peer_ == other_rank() && (kind == frame_kind::notice || kind == frame_kind::fragment);
  fill_in(frame, the_rank, rig_.self().id);
  fill_in(frame, the_root, rig_.root_id());
  for (std::uint64_t mark = the_director; const std::uint64_t id : rig_.pipeline_ids()) fill_in(frame, mark++, id);
  rig_.link().receive(peer_, frame, std::move(fd));
}

void frame_player::play(bytes_view step) {
  byte_reader in{step};
  auto& line = rig_.link()[peer_];
  switch (const auto what = choose<act>(in)) {
    case act::frame: return receive(packed(in.rest()));
    case act::frame_with_segment:
      return receive(packed(in.rest()), descriptor{::dup(shared_file::create("segment", segment_size).fd())});
    case act::introduce:
      return receive(packed(control_head{.kind = frame_kind::introduction},
                            seal(rig_.self().key_to_accept(key_kind::guest), packed(in.rest(), ""))));
    case act::echo:
      if (line.sent.empty()) return;
      receive(garbled(line.sent.front(), in.rest()));
      return line.sent.pop_front();
    case act::skip:
      for (auto left = in.get<std::uint8_t>(); left != 0 && !line.sent.empty(); --left) line.sent.pop_front();
      return;
    case act::hang_up: return rig_.link().hang_up(peer_);
    case act::jam: line.is_jammed = !line.is_jammed; return;
    case act::keep_writing: rig_.link().peers_are_writing = !rig_.link().peers_are_writing; return;
    case act::end_transfer: rig_.link().end_transfer(std::min(in.get<errc>(), errc::system)); return;
    case act::switch_peer: peer_ = peer_ == rank_rig::guest ? other_rank() : rank_rig::guest; return;
    case act::hurry: hurries_ = !hurries_; return;
    case act::wait: return rig_.pass(1ms * in.get<std::uint16_t>());
    default: return perform(what, in.get<deed>());
  }
}

/// `then` holds the operation's memory, which is thus freed at its end.
template <class Result>
void frame_player::start(operation<Result>&& work, const deed& how, std::function<void(completion&)> then) {
  auto&& limited = (how.flags & deed::times_out) != 0 ? std::move(work).timeout(10ms) : std::move(work);
  tickets_.push_back(std::move(limited).start([this, then = std::move(then)](completion& end) {
    outcomes_.push_back(end.outcome);
    then(end);
  }));
}

void frame_player::perform(act what, const deed& how) {
  const worker& peers = rig_.peers();
  const bool other_way = (how.flags & deed::other_way) != 0;
  const auto memory = std::make_shared<bytes>(how.size);
  const auto keep = [memory](completion&) {};
  const worker_id owner = peer_ == rank_rig::guest ? rank_rig::guest_id : rank_rig::member_id;
  region theirs = messenger_access::make_region(owner, 1, region_size, permission::writable);
  if (how.which != 0) messenger_access::add_key(theirs, driver_tag("scripted"), {how.which});
  switch (what) {
    case act::recv: return start(peers.recv(other_way ? any_source : peer_, how.which, *memory), how, keep);
    case act::probe:
      return start(peers.matched_probe(peer_, how.which), how, [this, how, memory, keep](completion& found) {
        if (!found.outcome.ok()) return;
        const bool is_small = found.size <= largest_probed;
        start(is_small ? rig_.peers().recv(found.message) : rig_.peers().recv(found.message, *memory), how, keep);
      });
    case act::send: {
      auto work = (how.flags & deed::shared) != 0
                      ? peers.send(peer_, how.which, buffer{how.size, {memory_kind::shared}})
                      : peers.send(peer_, how.which, *memory);
      return start(other_way ? std::move(work).synchronous() : std::move(work), how, keep);
    }
    case act::get: return start(peers.get(theirs, 0, *memory), how, keep);
    case act::put: return start(peers.put(theirs, 0, *memory), how, keep);
    case act::flush: return other_way ? peers.fence(peer_) : start(peers.flush(peer_), how, keep);
    case act::withdraw: return start(peers.withdraw(regions_[how.which % 2]), how, keep);
    case act::collective: return perform_collective(how);
    case act::chore: return rig_.tell_root(chore{how.which}, how.size);
    case act::cancel: return tickets_.empty() ? void() : tickets_[how.which % tickets_.size()].cancel();
    default: return start(peers.close(peer_, other_way ? close_mode::immediate : close_mode::graceful), how, keep);
  }
}

void frame_player::perform_collective(const deed& how) {
  const auto numbers = std::make_shared<std::vector<std::uint32_t>>(how.size / 4);
  const auto keep = [numbers](completion&) {};
  const team members = (how.flags & deed::other_way) != 0 && !teams_.empty() ? teams_.back() : rig_.world();
  switch (how.which % 4) {
    case 0: return start(members.barrier(), how, keep);
    case 1: return start(members.allreduce(*numbers, comm::sum), how, keep);
    case 2: return start(members.broadcast(*numbers, 0), how, keep);
    default: {
      const auto made = std::make_shared<team>();
      return start(members.split(0, how.size, *made), how, [this, made](completion& end) {
        if (end.outcome.ok()) teams_.push_back(*made);
      });
    }
  }
}

bool frame_player::serves_witness() {
  constexpr std::uint64_t tag = 1000;
  const bytes frame = packed(tag_head{.kind = frame_kind::eager, .tag = tag}, "still there?");
  rig_.link().receive(rank_rig::witness, frame);
  request question = rig_.peers().recv(rank_rig::witness, tag).start();
  rig_.turn();
  if (!question.ready() || !question.result().outcome.ok()) return false;
  const request answer = rig_.peers().send(rank_rig::witness, tag, question.result().data).start();
  rig_.turn();
  return std::ranges::count(rig_.link()[rank_rig::witness].sent, frame) == 1;
}

}  // namespace comm::fuzz
