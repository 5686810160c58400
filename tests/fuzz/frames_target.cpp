// Any sequence of frames. Whatever they are, the rank goes on serving a third worker.
#include "libcomm/membership/gatherings.hpp"
#include "tests/fuzz/frame_writing.hpp"

namespace comm::fuzz {
namespace {

using kind = frame_kind;
using way = bulk_ref::way;

bool run(bytes_view input) {
  frame_player player{input};
  COMM_ASSERT(player.rig().is_stopping() ? player.may_have_ended() : player.serves_witness());
  return player.rig().loss_of(player.other_rank()).code() != errc::protocol_error &&
         player.rig().loss_of(rank_rig::guest).code() != errc::protocol_error;
}

void add_tag_seeds(std::vector<bytes>& all, const stage& setup) {
  const bytes eager = packed(tag_head{kind::eager, {}, 0, 1}, "eight by");
  const fragment_head piece{.size = eager.size()};
  all.push_back(dialogue{setup}
                    .local(act::recv, 8, 1, deed::other_way)
                    .frame(eager)
                    .frame(piece, bytes_view{eager}.first(9))
                    .frame(piece, bytes_view{eager}.subspan(9))
                    .control({.kind = kind::starved})
                    .local(act::probe, 0, 1)
                    .offer(2, {1, 40})
                    .control({.kind = kind::recall, .id = 1})
                    .then(act::frame_with_segment, control_head{.kind = kind::segment, .small = 3})
                    .offer(3, {0, 100, way::shared, 3, {8}})
                    .control({.kind = kind::forget_segment, .small = 3})
                    .local(act::probe, 0, 3)
                    .control({.kind = kind::finished})
                    .control({.kind = kind::goodbye}));
  all.push_back(dialogue{setup}
                    .local(act::recv, 40, 2)
                    .offer(2, {1, 40})
                    .chunk(kind::chunk, 1, 40)
                    .local(act::recv, 20000, 2, deed::times_out)
                    .offer(2, {2, 20000, way::memory, 0, {1}})
                    .then(act::end_transfer, errc::ok)
                    .control({.kind = kind::helped, .id = 2})
                    .local(act::recv, 20000, 2)
                    .offer(2, {3, 20000, way::memory, 0, {1}})
                    .then(act::keep_writing)
                    .wait(20)
                    .then(act::end_transfer, errc::refused)
                    .control({.kind = kind::revoked, .id = 3}));
  all.push_back(dialogue{setup}
                    .local(act::send, 100)
                    .control({.kind = kind::tag_credit, .size = 100})
                    .local(act::send, 9000, 0, deed::times_out)
                    .then(act::jam)
                    .control({.kind = kind::want, .id = 1, .size = 5000})
                    .control({.kind = kind::help, .id = 1, .offset = 5000, .size = 4000}, remote_key{1})
                    .then(act::jam)
                    .local(act::cancel, 0, 1)
                    .then(act::end_transfer, errc::ok)
                    .control({.kind = kind::taken, .id = 1})
                    .local(act::send, 100, 0, deed::shared)
                    .then(act::hang_up));
}

void add_memory_seeds(std::vector<bytes>& all, const stage& setup) {
  all.push_back(dialogue{setup}
                    .control({.kind = kind::read, .id = 1, .size = 5000}, std::uint64_t{2})
                    .control({.kind = kind::write, .id = 2, .offset = 8, .size = 32}, std::uint64_t{1})
                    .chunk(kind::write_chunk, 2, 16)
                    .local(act::withdraw)
                    .chunk(kind::write_chunk, 2, 16)
                    .control({.kind = kind::quiesced, .id = 1})
                    .local(act::get, 16)
                    .local(act::flush, 0, 0, deed::other_way)
                    .local(act::put, 16)
                    .local(act::get, 16, 1, deed::times_out)
                    .local(act::flush)
                    .control({.kind = kind::region_key, .id = 1}, remote_key{1})
                    .chunk(kind::read_chunk, 1, 16)
                    .control({.kind = kind::accessed, .id = 2})
                    .control({.kind = kind::quiesce, .id = 1})
                    .then(act::end_transfer, errc::ok));
}

void add_mail_seeds(std::vector<bytes>& all, const stage& setup) {
  const std::uint64_t request = caf::make_message_id(5).integer_value();
  all.push_back(dialogue{setup}
                    .name_type("int32_t")
                    .mail(mail_head::has_message_id, 0, request, 7)
                    .mail(mail_head::has_third_party_sender, 0, rank_rig::guest_id, 7)
                    .name_type("caf::actor")
                    .mail(0, 0, actor_name{rank_rig::member_id, 78})
                    .mail(0, 0, actor_name{the_rank, the_root})
                    .name_type("comm::buffer")
                    .mail(0, 1, attachment_head{{1, 24, way::memory, 0, {1}}}, codec::attached)
                    .control({.kind = kind::link, .id = the_root, .offset = 77})
                    .name_type("std::string")
                    .mail(mail_head::body_is_attached, 1, attachment_head{{2, 8}})
                    .then(act::end_transfer, errc::ok)
                    .chunk(kind::chunk, 1, 24)
                    .chunk(kind::chunk, 2, 8)
                    .control({.kind = kind::unlink, .id = the_root, .offset = 77})
                    .control({.kind = kind::holds}, hold_change{the_root, hold::strong}, hold_change{99, hold::weak})
                    .control({.kind = kind::handles}, actor_name{rank_rig::guest_id, 5}, actor_name{the_rank, 99})
                    .control({.kind = kind::ref_sync, .id = 1})
                    .control({.kind = kind::ref_synced, .id = 1})
                    .control({.kind = kind::holds}, hold_change{the_root, hold::none})
                    .control({.kind = kind::down, .id = 77}, std::uint8_t{0}));
  all.push_back(dialogue{setup}
                    .skip_all()
                    .local(chore::request)
                    .local(chore::pass_on)
                    .local(chore::link)
                    .local(chore::monitor)
                    .echo(12)
                    .local(chore::request)
                    .control({.kind = kind::delegated, .id = the_root, .offset = request, .size = rank_rig::guest_id})
                    .local(chore::mail, 5000)
                    .local(chore::mail, 100)
                    .local(chore::share, 100)
                    .local(chore::ask_room)
                    .control({.kind = kind::mail_credit, .id = the_root, .size = 5000})
                    .control({.kind = kind::mail_marked, .size = 1}));
}

/// The roster names a replica as its own successor, whose handles must still be dropped when it ends.
bytes roster_that_closes_a_cycle() {
  const actor_name theirs{rank_rig::member_id, 80};
  const actor_name farm{the_rank, the_director + 1};
  return dialogue{{.rank = 1}}
      .meet_for_pipeline()
      .deliver(0, {pipeline_verb::roster}, {theirs, theirs, farm, farm, theirs})
      .deliver(1, {pipeline_verb::numbered_items, 0, 0, 1}, {}, block(3))
      .deliver(1, {pipeline_verb::end}, {})
      .deliver(0, {pipeline_verb::halt}, {});
}

void add_notice_seeds(std::vector<bytes>& all, const stage& setup) {
  const bytes record = packed(actor_name{rank_rig::member_id, 78}, 1U, block("line"));
  all.push_back(dialogue{setup}
                    .ask(verb::ping, 1)
                    .ask(verb::lookup, 2, block("name"), std::uint8_t{1})
                    .entry(1, command_kind::claim, packed(block("name"), record))
                    .ask(verb::reply, 1)
                    .ask(verb::cancel, 2)
                    .entry(2, command_kind::release, packed(block("name")))
                    .publish(3, "other", 78)
                    .ask(verb::find, 4, "name")
                    .entry(4, command_kind::call, gathering_call{}.encode())
                    .ask(verb::widen, 5)
                    .ask(verb::widened, 0, rank_rig::address_of(rank_rig::member_id).encode())
                    .as_guest()
                    .ask(verb::lookup, 1, block("other"), std::uint8_t{0})
                    .ask(verb::spawn, 2, block("mayfly"), 0U, 1U, block("int32_t"), 1)
                    .then(act::introduce, rank_rig::address_of(0x4444).encode())
                    .local(act::close));
  all.push_back(
      dialogue{setup}.skip_all().local(chore::look_up).local(chore::publish).local(chore::spawn).echo(8).wait(20));
  all.push_back(dialogue{setup}
                    .skip_all()
                    .local(act::collective, 0, 3)
                    .then(act::echo, bytes(sizeof(tag_head) + 8), 2U)
                    .local(act::collective, 64, 1, deed::other_way)
                    .echo(1)
                    .local(act::collective, 0, 0, deed::times_out)
                    .wait(6)
                    .notice(dialogue::collectives_topic, std::uint64_t{2} << 32 | 2, 1)
                    .notice(dialogue::collectives_topic, std::uint64_t{1} << 32 | 2, 5, "barrier")
                    .notice(dialogue::collectives_topic, std::uint64_t{3} << 32 | 2, 1, "it failed"));
  dialogue ending{setup};
  ending.local(chore::mail, 10).control({.kind = kind::mail_mark});
  for (std::uint64_t news = 0; news < 5; ++news)
    ending.notice(dialogue::job_topic, news, std::uint64_t{news == 1 ? 1U : 0U} << 32 | 1).wait(2000);
  all.push_back(ending);
}

bytes pipeline_seed() {
  using enum pipeline_verb;
  return dialogue{{.rank = 1}}
      .start_pipeline()
      .deliver(2, {open, 2, 0, 4}, {})
      .deliver(1, {numbered_items, 0, 0, 1}, {}, block(packed(1, 2)))
      .deliver(2, {numbered_items, 1, 0, 0}, {}, block(3))
      .deliver(2, {credit, 2, 0, 1000, 16}, {})
      .deliver(1, {end, 0}, {})
      .deliver(2, {end, 0}, {})
      .deliver(2, {end, 1}, {})
      .deliver(0, {halt}, {})
      .deliver(0, {over}, {});
}

std::vector<bytes> seeds() {
  std::vector<bytes> all{pipeline_seed(), roster_that_closes_a_cycle()};
  for (const stage& setup : {stage{}, stage{1, 1, memory_mode::by_cpu, static_cast<std::uint8_t>(bulk_method::split)},
                             stage{0, 0, memory_mode::by_cpu, static_cast<std::uint8_t>(bulk_method::copy)},
                             stage{1, 0, memory_mode::by_nic}})
    for (const auto add : {add_tag_seeds, add_memory_seeds, add_mail_seeds, add_notice_seeds}) add(all, setup);
  return all;
}

}  // namespace

const target frames_target{"frames", run, seeds};

}  // namespace comm::fuzz
