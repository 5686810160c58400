// The frames that a script is made of.
#pragma once

#include <comm/detail/pipeline_message.hpp>
#include "actors/mail/mail_frames.hpp"
#include "actors/services/control_rpc.hpp"
#include "libcomm/membership/log_entry.hpp"
#include "tests/fuzz/frame_player.hpp"

namespace comm::fuzz {

/// A script that starts with the other rank's greeting.
class dialogue : public script {
public:
  explicit dialogue(const stage& setup = {}) : script{setup} { greet(rank_rig::member_id); }

  template <class... Parts>
  dialogue& then(const Parts&... parts) {
    script::then(parts...);
    return *this;
  }
  template <class... Parts>
  dialogue& frame(const Parts&... parts) {
    return then(act::frame, parts...);
  }
  template <class... Parts>
  dialogue& control(const control_head& head, const Parts&... parts) {
    return frame(head, parts...);
  }
  dialogue& local(act what, std::uint16_t size = 0, std::uint8_t which = 0, std::uint8_t flags = 0) {
    return then(what, deed{size, which, flags});
  }
  dialogue& local(chore what, std::uint16_t size = 0) {
    return local(act::chore, size, static_cast<std::uint8_t>(what));
  }
  dialogue& wait(std::uint16_t milliseconds) { return then(act::wait, milliseconds); }
  dialogue& skip_all() { return then(act::skip, std::uint8_t{255}); }
  /// Leaves room for flips in a head.
  dialogue& echo(int frames) {
    for (int i = 0; i < frames; ++i) then(act::echo, bytes(sizeof(tag_head)));
    return *this;
  }

  dialogue& greet(worker_id id) { return control({.kind = frame_kind::greeting}, rank_rig::address_of(id).encode()); }
  dialogue& as_guest() { return then(act::switch_peer).greet(rank_rig::guest_id); }
  dialogue& offer(std::uint64_t tag, const bulk_ref& ref) {
    return frame(tag_head{frame_kind::offer, {}, 0, tag}, ref);
  }
  dialogue& chunk(frame_kind kind, std::uint64_t id, std::size_t size) {
    return frame(chunk_head{.kind = kind, .id = id}, bytes(size));
  }
  /// Later mail has that one type.
  dialogue& name_type(std::string_view name) {
    return control({.kind = frame_kind::signature, .small = signatures_++}, 1U, block(name));
  }
  template <class... Parts>
  dialogue& mail(std::uint8_t flags, std::uint16_t attachments, const Parts&... parts) {
    return frame(mail_head{frame_kind::mail, flags, attachments, signatures_ - 1, the_root, 77}, parts...);
  }
  template <class... Parts>
  dialogue& notice(std::uint32_t topic, std::uint64_t id, std::uint64_t offset, const Parts&... parts) {
    return control({.kind = frame_kind::notice, .small = topic, .id = id, .offset = offset}, parts...);
  }
  template <class... Parts>
  dialogue& ask(verb what, std::uint64_t id, const Parts&... parts) {
    return notice(services_topic, id, static_cast<std::uint64_t>(what), parts...);
  }

  /// The log entry of that number, which has one command of rank 0's.
  dialogue& entry(std::uint64_t number, command_kind what, bytes body) {
    byte_writer out;
    log_entry{{}, {{0, number, what, std::move(body)}}}.encode(out);
    return notice(membership_topic, 0, 0, number - 1, 1U, block(out.view()));
  }
  dialogue& publish(std::uint64_t number, std::string_view name, std::uint64_t actor) {
    return entry(number, command_kind::claim, packed(block(name), actor_name{rank_rig::member_id, actor}, 0U));
  }

  /// To the director, or to the replica of that number from 1. The items follow.
  template <class... Parts>
  dialogue& deliver(std::uint64_t to, const pipeline_message& head, const std::vector<actor_name>& actors,
                    const Parts&... parts) {
    constexpr std::uint64_t no_state_parts = 0;
    const bytes no_times(sizeof...(Parts) != 0 ? sizeof(std::uint64_t) : 0);
    return frame(mail_head{.signature = signatures_ - 1, .to = the_director + to}, head.kind, head.edge, head.sender,
                 head.number, head.limit, block(head.text), block(""), actors.size(), std::as_bytes(std::span{actors}),
                 no_state_parts, parts..., bytes_view{no_times}, 0U);
  }
  /// As far as the roster.
  dialogue& meet_for_pipeline() {
    return local(chore::run_pipeline).publish(1, "comm.pipeline.0.", 79).name_type("comm::detail::pipeline_message");
  }
  dialogue& start_pipeline() {
    const actor_name theirs{rank_rig::member_id, 80};
    return meet_for_pipeline().deliver(
        0, {pipeline_verb::roster},
        {theirs, theirs, {the_rank, the_director + 1}, {the_rank, the_director + 2}, theirs});
  }

  static constexpr std::uint32_t job_topic = 0;
  static constexpr std::uint32_t services_topic = 1;
  static constexpr std::uint32_t membership_topic = 3;
  static constexpr std::uint32_t collectives_topic = 2;

private:
  std::uint32_t signatures_ = 0;
};

}  // namespace comm::fuzz
