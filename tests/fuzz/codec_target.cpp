// The codec. The first step is a message, with the names of its types, or else one value of many kinds; the others are
// its attachments, each behind the number of its holder. What is decoded can be printed, and encoded again.
#include <comm/actors.hpp>

#include "actors/mail/mail_frames.hpp"
#include "actors/worker/worker_frontend.hpp"
#include "tests/fuzz/scripted_driver.hpp"
#include "tests/fuzz/target.hpp"

namespace comm::fuzz {
namespace {

/// Nested without any `inspect` on the way.
struct forest : std::vector<forest> {};

struct tree {
  std::vector<tree> children;
  std::string label;
};

template <class Inspector>
auto inspect(Inspector& f, tree& value) {
  return comm::fields(f, value, value.children, value.label);
}

using assortment = std::tuple<forest, tree, std::map<std::string, std::variant<bool, std::vector<double>, buffer>>,
                              std::optional<std::array<duration, 2>>, std::vector<bool>, std::set<std::int16_t>,
                              std::vector<std::tuple<>>, std::u16string>;

enum class form : std::uint8_t { message, assortment, count };

/// A worker whose only actor stands for every name.
class one_actor_context final : public codec_context {
public:
  static one_actor_context& instance() {
    static auto* only = new one_actor_context;
    return *only;
  }

  actor_name name_of(const caf::weak_actor_ptr& handle) override { return {1, handle ? 1U : 0U}; }
  caf::strong_actor_ptr handle_of(actor_name name) override { return name.id != 0 ? someone_ : nullptr; }
  type_table& types() override { return worker_.worker().directory->types(); }

private:
  worker_frontend worker_{{.drivers = {[](const driver_context& context) {
                             return std::make_unique<scripted_driver>(context, memory_mode::none);
                           }}}};
  caf::strong_actor_ptr someone_ = caf::actor_cast<caf::strong_actor_ptr>(
      worker_.env().system().spawn([] { return caf::behavior{[](std::int32_t) {}}; }));
};

template <class Value>
bytes encoded(const Value& value) {
  encoder out{one_actor_context::instance(), settings::never};
  out.save(value);
  return out.out.take();
}

template <class Value>
std::optional<Value> decoded(bytes_view body, std::span<attachment_holder> attachments = {}) try {
  decoder in{one_actor_context::instance(), body, attachments};
  Value value;
  in.load(value);
  in.finish();
  return value;
} catch (const std::runtime_error&) {  // CAF throws some of its own
  return std::nullopt;
}

bool run(bytes_view input) {
  const auto steps = steps_of(input);
  std::vector<attachment_holder> attachments;
  for (const bytes_view step : std::span{steps}.subspan(1)) {
    byte_reader in{step};
    const std::size_t holder = in.get<std::uint8_t>();
    try {
      check_holder(holder, in.rest().size());
    } catch (const error&) {
      return false;
    }
    const auto memory = memory_of(attachments.emplace_back(make_holder(holder, in.rest().size())));
    COMM_ASSERT(memory.size() == in.rest().size());
    copy_bytes(memory.data(), in.rest().data(), memory.size());
  }
  byte_reader in{steps.front()};
  if (choose<form>(in) == form::assortment) {
    const auto value = decoded<assortment>(in.rest(), attachments);
    COMM_ASSERT(!value || encoded(decoded<assortment>(encoded(*value)).value()) == encoded(*value));
    return value.has_value();
  }
  const auto message = decoded<caf::message>(in.rest(), attachments);
  if (!message) return false;
  // As the default handler does with a message that nobody expects.
  COMM_ASSERT(!to_string(*message).empty());
  if (message->match_elements<caf::error>()) to_status(message->get_as<caf::error>(0));
  try {
    return decoded<caf::message>(encoded(*message)).has_value();
  } catch (const error&) {
    return false;
  }
}

/// Only CAF knows the layout of its other types, but most of them can be all zeros.
void add_caf_types(std::vector<bytes>& all) {
  for (const char* name : {"@addrvec",
                           "@charbuf",
                           "@config_value",
                           "@downstream_msg",
                           "@duration",
                           "@group",
                           "@group_down",
                           "@ldouble",
                           "@message",
                           "@message_id",
                           "@node",
                           "@open_stream_msg",
                           "@strmap",
                           "@strong_actor_ptr",
                           "@strset",
                           "@timeout",
                           "@timestamp",
                           "@u16str",
                           "@u32str",
                           "@unit",
                           "@upstream_msg",
                           "@uri",
                           "@weak_actor_ptr",
                           "@error",
                           "@actor",
                           "caf::config_value",
                           "caf::node_id",
                           "caf::uri",
                           "caf::timeout_msg",
                           "caf::ipv6_subnet"})
    for (std::size_t size = 0; size < 128; ++size) {
      const bytes input = packed(form::message, 1U, block(std::string{"caf:"} + name), bytes(size));
      if (!run(input)) continue;
      all.push_back(input);
      break;
    }
}

std::vector<bytes> seeds() {
  const auto someone = caf::actor_cast<caf::actor>(one_actor_context::instance().handle_of({1, 1}));
  const caf::error failure = to_error({errc::closed, "why"});
  const assortment sample{forest{{forest{{forest{}}}, forest{}}},
                          tree{{tree{{}, "leaf"}}, "root"},
                          {{"a", true}, {"b", std::vector{1.5}}, {"c", buffer::copy_of(packed("raw"))}},
                          std::array<duration, 2>{},
                          {true, false},
                          {1, 2},
                          {{}, {}},
                          u"wide"};
  std::vector<bytes> all{
      packed(form::assortment, encoded(sample)),
      script{form::message, 2U, block("std::string"), block("comm::buffer"), codec::attached, codec::attached}
          .then(std::uint8_t{1}, "text")
          .then(std::uint8_t{0}, 1.5)};
  for (const auto& each :
       {caf::make_message(std::int8_t{1}, std::uint16_t{2}, 3, std::uint64_t{4}, 5.0F, 6.0, true),
        caf::make_message(std::string{"text"}), caf::make_message(someone, someone.address(), std::vector{someone}),
        caf::make_message(failure),
        caf::make_message(caf::exit_msg{someone.address(), failure}, caf::down_msg{{}, caf::exit_reason::kill}),
        caf::make_message(caf::make_message(caf::make_message(1, 2), 3), caf::timespan{1}),
        caf::make_message(errc::closed, buffer::copy_of(packed("raw")), region{})})
    all.push_back(packed(form::message, encoded(each)));
#if CAF_MAJOR_VERSION == 0  // on CAF 1 these have no type ids
  all.push_back(
      packed(form::message, encoded(caf::make_message(std::vector<std::string>{"a", "b"}, std::vector{1.5}))));
#endif
  add_caf_types(all);
  return all;
}

}  // namespace

const target codec_target{"codec", run, seeds};

}  // namespace comm::fuzz
