// What each CAF version's side of libcomm must give a program that is written for both.
#include <cmath>

#include "tests/support/actors.hpp"

namespace portable {

struct leaf {
  std::vector<float> samples;
  std::string text;
  double weight = 0;
};

template <class Inspector>
auto inspect(Inspector& f, leaf& value) {
  return comm::fields(f, value, value.samples, value.text, value.weight);
}

struct branch {
  std::map<int, std::vector<leaf>> leaves;
};

template <class Inspector>
auto inspect(Inspector& f, branch& value) {
  return comm::fields(f, value, value.leaves);
}

/// Only CAF is told of this one.
struct parcel {
  std::vector<leaf> leaves;
  comm::buffer raw;
  caf::actor owner;
};

template <class Inspector>
auto inspect(Inspector& f, parcel& value) {
  return comm::fields(f, value, value.leaves, value.raw, value.owner);
}

struct offer;

}  // namespace portable

CAF_BEGIN_TYPE_ID_BLOCK(portable, first_custom_type_id)
CAF_ADD_ATOM(portable, portable, count_atom, "count")
CAF_ADD_TYPE_ID(portable, (portable::offer))
CAF_END_TYPE_ID_BLOCK(portable)

CAF_BEGIN_TYPE_ID_BLOCK(caf_only, first_custom_type_id + 20)
CAF_ADD_TYPE_ID(caf_only, (portable::parcel))
CAF_END_TYPE_ID_BLOCK(caf_only)

namespace portable {

using counter = caf::typed_actor<comm::handles<int(count_atom, int)>, comm::handles<void(caf::close_atom)>>;

struct offer {
  counter handle;
};

template <class Inspector>
auto inspect(Inspector& f, offer& value) {
  return comm::fields(f, value, value.handle);
}

}  // namespace portable

namespace {

using namespace comm::test;
using namespace portable;
using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;

struct tally {
  int sum = 0;
};

counter::behavior_type count(counter::stateful_pointer<tally> self) {
  return {[self](count_atom, int more) { return comm::state_of(self).sum += more; },
          [self](caf::close_atom) { self->quit(caf::sec::invalid_argument); }};
}

void unexpected(const caf::error& problem) {
  FAIL_CHECK(comm::to_status(problem).message());
}

/// A home for the codec, for values without handles.
class lone_codec final : public comm::detail::codec_context {
public:
  lone_codec() : system_{prepared(config_)} {}

  comm::detail::actor_name name_of(const caf::weak_actor_ptr& /*handle*/) override { return {}; }
  caf::strong_actor_ptr handle_of(comm::detail::actor_name /*name*/) override { return nullptr; }
  comm::detail::type_table& types() override { return types_; }

private:
  static caf::actor_system_config& prepared(caf::actor_system_config& config) {
    comm::register_types(config);
    return config;
  }

  caf::actor_system_config config_;
  caf::actor_system system_;
  comm::detail::type_table types_{system_};
};

TEST_CASE("large arrays deep in a user's type are attached where they lie") {
  const branch whole{{{1, {{std::vector<float>(4000), std::string(5000, 'x')}, {{1}, "small"}}}}};
  lone_codec home;
  comm::detail::encoder out{home, 1024};
  out.save(whole);
  REQUIRE(out.attachments.size() == 2);
  const leaf& large = whole.leaves.at(1).front();
  CHECK(static_cast<const void*>(out.attachments[0].data.data()) == large.samples.data());
  CHECK(static_cast<const void*>(out.attachments[1].data.data()) == static_cast<const void*>(large.text.data()));
  CHECK(out.out.view().size() < 100);
}

TEST_CASE("a value that is cut short anywhere is refused") {
  const branch whole{{{1, {{{1, 2}, "one", 0.5}, {}}}, {2, {}}}};
  lone_codec home;
  comm::detail::encoder out{home, 1024};
  out.save(whole);
  out.save(comm::to_error({comm::errc::aborted, "why"}));
  const auto load = [&](std::size_t size) {
    comm::detail::decoder in{home, out.out.view().first(size), {}};
    std::pair<branch, caf::error> read;
    in.load(read);
    in.finish();
    return comm::to_status(read.second).message();
  };
  CHECK(load(out.out.view().size()) == "why");
  for (std::size_t size = 0; size < out.out.view().size(); ++size) CHECK_THROWS_AS(load(size), comm::error);
}

TEST_CASE("a typed handle crosses in a struct, and its actor's exit reason comes back by a link") {
  in_processes({}, [] {
    bool ended = own_rank() != 0;
    const auto root = [&ended](self_ptr self, comm::team team) -> caf::behavior {
      if (team.rank() == 1) {
        comm::mail(self, offer{self->spawn(count)}).send(team[0]);
        return {};
      }
      comm::on_exit_message(self, [self, &ended](caf::exit_msg& exit) {
        ended = exit.reason == caf::sec::invalid_argument;
        self->quit();
      });
      return {[self](const offer& got) {
                self->link_to(got.handle);
                comm::mail(self, count_atom_v, 2).urgent().send(got.handle);
                comm::mail(self, count_atom_v, 3)
                    .request(got.handle, 60s)
                    .then(
                        [=](int sum) {
                          CHECK(sum == 5);
                          comm::mail(self, caf::close_atom_v).delay(1ms).send(got.handle);
                        },
                        unexpected);
              },
              [](int /*first_sum*/) {}};
    };
    CHECK(comm::run<caf::id_block::portable>(comm::run_options{}, root) == 0);
    CHECK(ended);
  });
}

TEST_CASE("a link that is made through the remote actor's handle tells that actor of an exit") {
  in_processes({}, [] {
    bool is_told = own_rank() != 1;
    const auto root = [&is_told](self_ptr self, comm::team team) -> caf::behavior {
      if (team.rank() == 0) {
        self->spawn([other = team[1]](self_ptr child) {
          auto* remote = static_cast<caf::actor_proxy*>(caf::actor_cast<caf::abstract_actor*>(other));
          remote->link_to(caf::actor_cast<caf::actor>(child));
          child->quit(caf::sec::invalid_argument);
        });
        return {};
      }
      comm::on_exit_message(self, [self, &is_told](caf::exit_msg& exit) {
        is_told = exit.reason == caf::sec::invalid_argument;
        self->quit();
      });
      return {[](int) {}};
    };
    CHECK(comm::run(comm::run_options{}, root) == 0);
    CHECK(is_told);
  });
}

TEST_CASE("a type that only CAF was told of arrives with its handles and its doubles") {
  in_processes({}, [] {
    caf::actor_system_config config;
    comm::register_types<caf::id_block::caf_only>(config);
    const auto root = [](self_ptr self, comm::team team) -> caf::behavior {
      const auto raw = comm::buffer::adopt(pattern(100000));
      comm::mail(self, parcel{{{{0.5F}, "text", 1e-310}, {}}, raw, team[team.rank()]}).send(team[team.next()]);
      return {[=](const parcel& got) {
        CHECK((got.leaves.size() == 2 && got.leaves[0].text == "text" && got.leaves[0].weight == 1e-310));
        CHECK((got.raw == raw && got.owner == team[team.prev()]));
        self->quit();
      }};
    };
    CHECK(comm::run({.caf = &config}, root) == 0);
  });
}

TEST_CASE("an error that answers no request reaches the error handler, and the loss is counted") {
  const auto root = [](self_ptr self, comm::team team) -> caf::behavior {
    comm::on_error(self, [self](caf::error& problem) {
      CHECK(contains(comm::to_status(problem).message(), "comm::done"));
      self->quit();
    });
    comm::mail(self, comm::done{}).send(team[team.next()]);
    return {[](int) {}};
  };
  in_processes({.keep_going = true, .survivors = 2}, [&] { CHECK(comm::run(comm::run_options{}, root) == 1); });
}

void ask_until_none_is_left(self_ptr self, const caf::actor& other, int left) {
  if (left != 0)
    comm::mail(self, left)
        .request(other, 1h)
        .then([=](int) { ask_until_none_is_left(self, other, left - 1); }, unexpected);
}

TEST_CASE("a timeout still fires among many that were cancelled") {
  bool timed_out = false;
  in_roots({1}, [&timed_out](self_ptr self, const comm::team&) {
    const auto other = self->spawn([](self_ptr slow) -> caf::behavior {
      return {[](int number) { return number; }, [slow, kept = std::make_shared<caf::response_promise>()](
                                                     caf::get_atom) { return *kept = slow->make_response_promise(); }};
    });
    comm::mail(self, caf::get_atom_v)
        .request(other, 300ms)
        .then([](int) { FAIL_CHECK("nobody answers this"); },
              [&timed_out](const caf::error& problem) { timed_out = problem == caf::sec::request_timeout; });
    ask_until_none_is_left(self, other, 500);
  });
  if (is_rank()) CHECK(timed_out);
}

}  // namespace
