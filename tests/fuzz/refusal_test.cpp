// Each limit on what a peer may send, and each thing that it may not say.
#include <doctest/doctest.h>

#include "actors/shards/stand_ins.hpp"
#include "tests/fuzz/frame_writing.hpp"

namespace {

using namespace comm::fuzz;
using comm::errc;
using kind = frame_kind;

constexpr std::uint16_t mail_size = rank_rig::max_mail - 1024;

void check_refused(const bytes& input, std::string_view words) {
  CAPTURE(words);
  frame_player player{input};
  const comm::status loss = player.rig().loss_of(player.other_rank());
  CAPTURE(loss.message());
  CHECK(loss.code() == errc::protocol_error);
  CHECK(loss.message().starts_with("rank " + std::to_string(player.other_rank())));
  CHECK(loss.message().find(words) != std::string::npos);
  CHECK(player.rig().link()[player.other_rank()].is_closed);
  CHECK_FALSE(player.rig().is_stopping());
  CHECK(player.serves_witness());
}

/// The frames of that kind that the rank has sent to the other.
std::vector<bytes> sent(frame_player& player, frame_kind wanted) {
  std::vector<bytes> frames;
  for (const bytes& each : player.rig().link()[player.other_rank()].sent)
    if (static_cast<frame_kind>(each[0]) == wanted) frames.push_back(each);
  return frames;
}

bool last_says(const std::vector<bytes>& frames, std::string_view words) {
  return !frames.empty() && text_of(frames.back()).find(words) != std::string::npos;
}

template <class Step>
bytes repeating(dialogue talk, std::uint64_t count, Step step) {
  for (std::uint64_t number = 1; number <= count; ++number) step(talk, number);
  return talk;
}

TEST_CASE("a malformed frame closes its connection and names the rank, and others are still served") {
  for (const stage& setup : {stage{.rank = 0}, stage{.rank = 1, .by_mailbox = 1}}) {
    const auto talk = [&] { return dialogue{setup}; };
    check_refused(talk().frame(kind::eager, "short"), "cut short");
    check_refused(talk().control({.kind = frame_kind{200}}), "unknown kind 200");
    check_refused(talk().frame(tag_head{kind::eager}, bytes(rank_rig::budget)), "beyond its credit");
    check_refused(talk().control({.kind = kind::tag_credit, .size = 1}), "did not owe");
    check_refused(talk().control({.kind = kind::recall}), "names no offer");
    check_refused(talk().control({.kind = kind::want, .id = 1, .size = 1}), "not on offer");
    check_refused(talk().local(act::send, 300).control({.kind = kind::want, .id = 1, .offset = 1, .size = ~0UL}),
                  "outside an offer");
    check_refused(talk().local(act::recv, 8).offer(0, {1, 8}).chunk(kind::chunk, 1, 9), "more data than");
    check_refused(talk().offer(0, {0, 8, bulk_ref::way::shared, 99}), "never passed");
    check_refused(talk().then(act::frame_with_segment, control_head{.kind = kind::goodbye}), "takes none");
    check_refused(talk().local(act::get, 8).control({.kind = kind::accessed, .id = 1}), "without its data");
    check_refused(talk().control({.kind = kind::mail_marked, .size = 1}), "never sent");
    check_refused(talk().frame(mail_head{}), "never named");
    check_refused(talk().name_type("bool").mail(0, 1, attachment_head{{1, 8}, 14}), "no known type");
    check_refused(talk().name_type("bool").mail(0, 1, attachment_head{{1, 7}, 13}), "broken element");
    check_refused(talk().name_type("bool").mail(0, 2, attachment_head{{1, 8}}, attachment_head{{1, 8}}), "twice");
    check_refused(talk().then(act::introduce, "no address"), "not a worker's address");
    check_refused(talk().ask(verb::lookup, 0, block("name"), true), "a number of its own");
    check_refused(talk().ask(verb::widened, 1, rank_rig::address_of(rank_rig::member_id).encode()).ask(verb::ping, 1),
                  "a number of its own");
  }
}

TEST_CASE("malformed keyed mail closes its connection") {
  const auto keyed = [](std::initializer_list<std::uint8_t> content) {
    const mail_head head{.signature = packed_signature, .to = gateway::mail_id};
    return dialogue{}.frame(head, std::as_bytes(std::span{content}));
  };
  check_refused(keyed({0, 1}), "a keyed message that cannot be");
  check_refused(keyed({15, 1, 0, 0, 0, 0, 0, 0}), "a keyed message that cannot be");
  check_refused(keyed({0, 1, 0, 0, 5, 0, 0, 1, 'k'}), "types that it never named");
  check_refused(keyed({static_cast<std::uint8_t>(keyed_verb::types), 0}), "a list of types that cannot be");
  check_refused(dialogue{}.frame(mail_head{.signature = packed_with_handles + 1}), "never named");
  check_refused(dialogue{}.frame(mail_head{.signature = packed_signature, .to = the_root}), "an ordinary actor");
  check_refused(dialogue{}.frame(mail_head{.flags = mail_head::is_run, .signature = packed_signature}, 2U),
                "packed mail that cannot be");
}

TEST_CASE("a length or count past its limit closes the connection") {
  check_refused(dialogue{}.frame(fragment_head{.size = 1UL << 60}, "x"), "the limit is");
  check_refused(dialogue{}.ask(verb::ping, 1, bytes((1 << 20) + 1)), "more than 1 MiB");
  check_refused(dialogue{}.name_type("bool").mail(0, most_attachments + 1), "too many attachments");
  check_refused(dialogue{}.name_type("bool").mail(0, 1, attachment_head{{1, 1UL << 48}}), "impossible size");
  worker_address address = rank_rig::address_of(0x4444);
  address.parts[0].data.resize(64 << 10);
  check_refused(dialogue{}.then(act::introduce, address.encode()), "over 64 KiB");
  check_refused(
      repeating(dialogue{}, 17, [](dialogue& talk, auto) { talk.name_type(std::string((1 << 20) - 8, 'x')); }),
      "16 MiB of type names");
  check_refused(repeating(dialogue{}, 65,
                          [](dialogue& talk, std::uint64_t id) {
                            talk.control({.kind = kind::write, .id = id, .size = 1}, std::uint64_t{1});
                          }),
                "more puts at once");
  check_refused(
      repeating(dialogue{}.local(act::collective, 0, 3), 4097,
                [](dialogue& talk, std::uint64_t team) { talk.notice(dialogue::collectives_topic, 2 + 2 * team, 0); }),
      "teams that it is not in");
}

TEST_CASE("mail past a limit fails alone, and nothing is fetched for it") {
  const std::uint64_t request = caf::make_message_id(1).integer_value();
  const auto check_fails = [](const bytes& input, std::string_view words) {
    CAPTURE(words);
    frame_player player{input};
    CHECK(last_says(sent(player, kind::mail), words));
    CHECK(sent(player, kind::want).empty());
    CHECK(player.rig().loss_of(player.other_rank()).ok());
  };
  const auto asking = [&](std::string_view type, const auto&... parts) -> bytes {
    return dialogue{}.name_type(type).mail(mail_head::has_message_id, 0, request, parts...);
  };
  check_fails(dialogue{}
                  .name_type("std::string")
                  .mail(mail_head::has_message_id, 1, request, attachment_head{{1, 1UL << 47}, 1}, codec::attached),
              "COMM_MAX_MAIL");
  check_fails(asking("std::vector<caf::actor>", ~0UL), "more elements than bytes");
  check_fails(asking("caf::message", 65535U), "more than 65534 values");
#if CAF_MAJOR_VERSION == 0
  check_fails(asking("caf:@duration", 6U, 1L), "no known unit");
  check_fails(asking("caf:@open_stream_msg"), "do not cross between ranks");
  check_fails(asking("caf:@message", std::uint16_t{0}, block("@<>+@duration"), 6U, 1L), "does not cross between ranks");
#endif
  check_fails(asking(std::string(4097, 'x')), "over 4 KiB");
  std::string nested;
  for (int depth = 0; depth < 1000; ++depth) nested += text_of(packed(1U, block("caf::message")));
  check_fails(asking("caf::message", nested), "nested more than 200 deep");
}

TEST_CASE("mail on offer gets no more memory than COMM_MAX_MAIL, and the rest waits its turn") {
  dialogue talk;
  talk.name_type("std::string");
  for (std::uint64_t id = 1; id <= 3; ++id) talk.mail(0, 1, attachment_head{{id, mail_size}, 1}, codec::attached);
  for (std::uint64_t id = 1; id <= 3; ++id) {
    frame_player player{bytes{talk}};
    CHECK(sent(player, kind::want).size() == id);
    talk.chunk(kind::chunk, id, mail_size);
  }
  frame_player player{bytes{talk.control({.kind = kind::mail_mark, .size = 3})}};
  CHECK(sent(player, kind::mail_marked).size() == 1);
}

TEST_CASE("an offer that is withdrawn while it waits, and made again, is fetched once") {
  constexpr std::size_t window = 16;
  const auto offer = [](dialogue& talk, std::uint64_t id) {
    talk.local(act::recv, 8).offer(0, {id, 8, bulk_ref::way::memory, 0, {1}});
  };
  dialogue talk{{.memory = memory_mode::by_cpu}};
  for (std::uint64_t id = 1; id <= window + 1; ++id) offer(talk, id);
  offer(talk.control({.kind = kind::revoked, .id = window + 1}), window + 1);
  frame_player player{
      repeating(talk, window + 1, [](dialogue& more, auto) { more.then(act::end_transfer, errc::ok); })};
  CHECK(std::ranges::count_if(player.outcomes(), &comm::status::ok) == window + 1);
  CHECK_FALSE(player.rig().link().end_transfer(errc::ok));
}

TEST_CASE("a question past the limit of open ones fails, and so does one that the settings forbid") {
  dialogue talk;
  talk.then(act::hurry);
  frame_player crowded{repeating(talk, 65537, [](dialogue& more, auto id) { more.ask(verb::abort_known, id); })};
  CHECK(sent(crowded, kind::notice).size() == 1);
  CHECK(last_says(sent(crowded, kind::notice), "65536 of this process's questions are open"));
  frame_player narrow{bytes{dialogue{}.ask(verb::widen, 1)}};
  CHECK(last_says(sent(narrow, kind::notice), "allows no transport that can be opened"));
}

TEST_CASE("a new team does not take a number that another rank should not have given") {
  // The other rank's ballot is this one's, with the number 6 changed to each of these.
  for (const std::uint32_t context : {4, 0, 2, 5}) {
    CAPTURE(context);
    frame_player player{bytes{dialogue{{.rank = 1}}
                                  .skip_all()
                                  .local(act::collective, 0, 3)
                                  .then(act::echo, bytes(sizeof(tag_head) + 8), context ^ 6)}};
    REQUIRE(player.outcomes().size() == 1);
    CHECK(player.outcomes()[0].code() == (context == 4 ? errc::ok : errc::protocol_error));
  }
}

TEST_CASE("a message that does not fit the plan fails the pipeline") {
  const auto results = [](dialogue& talk, std::uint64_t number) -> dialogue& {
    return talk.deliver(2, {pipeline_verb::numbered_items, 1, 0, number}, {}, block(3));
  };
  const auto fails = [](const bytes& input) {
    frame_player player{input};
    CHECK(player.serves_witness());
    return last_says(sent(player, kind::mail), "does not fit the plan");
  };
  CHECK_FALSE(fails(results(results(dialogue{{.rank = 1}}.start_pipeline(), 1), 2)));
  CHECK(fails(results(results(dialogue{{.rank = 1}}.start_pipeline(), 2), ~std::uint64_t{0})));
  CHECK(fails(dialogue{{.rank = 1}}.meet_for_pipeline().deliver(1, {pipeline_verb::roster}, {})));
}

}  // namespace
