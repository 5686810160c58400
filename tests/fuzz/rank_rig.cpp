#include "tests/fuzz/rank_rig.hpp"

#include <comm/actors.hpp>
#include <comm/pipeline.hpp>

#include "actors/job/rank_runtime.hpp"

namespace comm::fuzz {
namespace {

using self_ptr = caf::event_based_actor*;

struct stepped_clock final : time_source {
  [[nodiscard]] time_point now() const noexcept override { return reading; }

  time_point reading{std::chrono::hours{1}};
};

/// As CAF's default handler, but without its printer, which would take a thread.
void describe_and_drop(caf::abstract_actor& actor) {
  static_cast<caf::scheduled_actor&>(actor).set_default_handler([](caf::scheduled_actor* receiver, auto& message) {
    to_string(receiver->current_mailbox_element()->content());
    return caf::drop(receiver, message);
  });
}

void run_pipeline(self_ptr self, const team& members) {
  const auto twice = [](std::int32_t number) { return number < 1000 && number > 0 ? 2 * number : 0; };
  source("none", []() -> std::optional<std::int32_t> { return {}; }, {.ranks = on_ranks({0})})
      .map("farm", twice, {.ranks = on_ranks({0, 1}), .order = keep_order})
      .map("collect", twice, {.ranks = on_ranks({1})})
      .sink("drop", [](std::int32_t) {}, {.ranks = on_ranks({0})})
      .start(self, members, [](const pipeline_report& report) { static_cast<void>(report.table()); });
}

/// It ends with its first message.
caf::behavior mayfly(self_ptr self, std::int32_t /*argument*/) {
  describe_and_drop(*self);
  return {[self](std::int32_t) { self->quit(); }};
}

void do_chore(self_ptr self, const team& members, chore what, std::size_t size) {
  const caf::actor other = members[members.next()];
  const auto on_error = [](caf::error&) {};
  const auto greet = [self](const caf::actor& found) { comm::mail(self, 1.0).send(found); };
  switch (what) {
    case chore::mail: return comm::mail(self, std::string(size, 'x')).send(other);
    case chore::request:
      return comm::mail(self, std::int32_t{7}).request(other, std::chrono::seconds{1}).then([](double) {}, on_error);
    case chore::link: return size % 2 == 0 ? self->link_to(other) : self->unlink_from(other);
    case chore::monitor: comm::monitor(self, other, [](const caf::error& reason) { to_status(reason); }); return;
    case chore::look_up: wait_for_name(members, "name").then(self, greet, on_error); return;
    case chore::publish:
      publish(members, "name", self->spawn(mayfly, 1))
          .then(
              self, [] {}, on_error);
      return;
    case chore::spawn: spawn_on(members, members.next(), "mayfly", 1).then(self, greet, on_error); return;
    case chore::share: return comm::mail(self, buffer{size, {memory_kind::shared}}).send(other);
    case chore::pass_on: return comm::mail(self, self->spawn(mayfly, 1)).send(other);
    case chore::ask_room: return ask_for_room(self, other);
    default: return members.rank() == 1 ? run_pipeline(self, members) : void();
  }
}

caf::behavior root(self_ptr self, team members) {
  comm::on_error(self, [](caf::error& reason) { to_status(reason); });
  comm::on_exit_message(self, [](caf::exit_msg&) {});
  return {[=](std::uint8_t what, std::uint16_t size) { do_chore(self, members, chore{what}, size); },
          [](std::int32_t number) { return number / 2.0; },
          [=](const caf::actor& other) {
            if (other) comm::mail(self, std::int32_t{1}).send(other);
          },
          [](const buffer& data) {
            return static_cast<double>(bytes{data.view().begin(), data.view().end()}.size());
          }};
}

settings settings_for(const rig_shape& shape) {
  // Naming a transport keeps a peer from having tcp opened.
  return {.transports = {"shm"},
          .direct = shape.direct,
          .threads = 1,
          .rendezvous_threshold = 256,
          .zero_copy_threshold = 256,
          .bulk = shape.bulk,
          .tag_budget = rank_rig::budget,
          .mail_budget = rank_rig::budget,
          .backlog_limit = 32 * rank_rig::budget,
          .max_mail = rank_rig::max_mail,
          .log = log_level::off};
}

bytes as_other_rank(const bytes& record) {
  byte_reader in{record};
  in.get_block();
  byte_writer out;
  out.put_block(rank_rig::address_of(rank_rig::member_id).encode());
  out.put_raw(in.rest());
  return out.take();
}

}  // namespace

struct rank_rig::parts {
  explicit parts(const rig_shape& shape) : rank{options_for(shape)} {}

  worker_options options_for(const rig_shape& shape) {
    register_types(config);
    config.add_actor_type("mayfly", mayfly);
    const driver_factory make = [this, &shape](const driver_context& context) {
      return std::unique_ptr<driver>{link = new scripted_driver{context, shape.memory}};
    };
    return {.runtime = {.config = settings_for(shape),
                        .where = placement{.rank = shape.rank, .size = 2},
                        .host = {.config = &config},
                        .time = &clock},
            .drivers = {make}};
  }

  /// Without the gateways for keyed mail, which have no handlers.
  [[nodiscard]] std::vector<caf::strong_actor_ptr> exported() const {
    auto actors = rank.frontend().worker().directory->exports().actors();
    std::erase_if(actors, [](const auto& each) { return dynamic_cast<caf::scheduled_actor*>(each->get()) == nullptr; });
    return actors;
  }

  stepped_clock clock;
  caf::actor_system_config config;
  scripted_driver* link = nullptr;
  rank_runtime rank;
  worker peers = rank.make_worker();
  caf::actor root = {};
};

rank_rig::rank_rig(const rig_shape& shape) : parts_{std::make_unique<parts>(shape)} {
  rank_runtime& rank = parts_->rank;
  rank.ranks().expect_root();
  std::vector records(2, rank.ranks().own_record());
  records[1 - shape.rank] = as_other_rank(records[0]);
  rank.found(records);
  rank.start([](caf::actor_system& system, team members) { return system.spawn(root, members); });
  parts_->root = rank.ranks().root_of(shape.rank);
  COMM_ASSERT(parts_->peers.connect(address_of(0x2222).encode()) == witness);
  link().call(guest_id);
  turn();
}

rank_rig::~rank_rig() = default;

scripted_driver& rank_rig::link() const {
  return *parts_->link;
}

const worker& rank_rig::peers() const {
  return parts_->peers;
}

team rank_rig::world() const {
  return parts_->rank.world();
}

const identity& rank_rig::self() const {
  return parts_->rank.frontend().env().self;
}

std::uint64_t rank_rig::root_id() const {
  return parts_->root.id();
}

std::vector<std::uint64_t> rank_rig::pipeline_ids() const {
  std::vector<std::uint64_t> ids;
  for (const auto& each : parts_->exported())
    if (compat::name_of(*each->get()).starts_with("comm.")) ids.push_back(each->id());
  std::ranges::sort(ids);
  return ids;
}

void rank_rig::turn() {
  loop& turns = parts_->rank.turns();
  for (int count = 0; turns.progress_fully() != 0 || turns.has_ready_actors(); ++count) {
    COMM_ASSERT(count < 100'000);
    for (const auto& each : parts_->exported()) describe_and_drop(*each->get());
  }
}

void rank_rig::pass(duration time) {
  parts_->clock.reading += time;
}

void rank_rig::tell_root(chore what, std::uint16_t size) {
  compat::deliver(*caf::actor_cast<caf::abstract_actor*>(parts_->root),
                  compat::make_element(nullptr, caf::make_message_id(), static_cast<std::uint8_t>(what), size));
}

void rank_rig::close() {
  // As at the end of a job. Actors that hold each other would stay otherwise.
  tell(parts_->rank.supervisor(), msg::fail_rank{{errc::aborted, "the script is over"}});
  auto actors = parts_->rank.frontend().env().host->living_actors();
  std::ranges::copy(parts_->exported(), std::back_inserter(actors));
  for (const auto& each : actors)
    compat::deliver(*each->get(),
                    compat::make_element(nullptr, caf::make_message_id(), caf::exit_msg{{}, caf::exit_reason::kill}));
  turn();
  parts_->rank.frontend().close();
}

status rank_rig::loss_of(int peer) const {
  return parts_->rank.frontend().worker().peers->loss_of(peer);
}

bool rank_rig::root_has_ended() const {
  return compat::has_ended(*caf::actor_cast<caf::abstract_actor*>(parts_->root));
}

bool rank_rig::is_stopping() const {
  return parts_->rank.supervisor().is_stopping();
}

}  // namespace comm::fuzz
