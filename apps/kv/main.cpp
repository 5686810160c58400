// comm-kv: a store with one shard on each rank, and each key on two of them. Rank 0 takes the commands.
#include <unordered_map>

#include <comm/actors.hpp>
#include <comm/queue.hpp>

#include "command_line.hpp"
#include "failure.hpp"
#include "kv/commands.hpp"
#include "standard_output.hpp"

CAF_BEGIN_TYPE_ID_BLOCK(kv, caf::first_custom_type_id)
CAF_ADD_ATOM(kv, kv, set_atom, "set")
CAF_ADD_ATOM(kv, kv, get_atom, "get")

namespace kv {

/// An empty value means that the key is not set.
using shard = caf::typed_actor<comm::handles<void(set_atom, std::string, std::string)>,
                               comm::handles<std::string(get_atom, std::string)>>;

}  // namespace kv

CAF_ADD_TYPE_ID(kv, (kv::shard))
CAF_END_TYPE_ID_BLOCK(kv)

namespace kv {

struct shard_state {
  std::unordered_map<std::string, std::string> values;
};

shard::behavior_type keep_values(shard::stateful_pointer<shard_state> self) {
  auto& values = comm::state_of(self).values;
  self->set_exception_handler([](std::exception_ptr& thrown) { return comm::to_error(app::failure_of(thrown)); });
  return {
      [&values](set_atom, const std::string& key, std::string& value) {
        if (value.empty())
          values.erase(key);
        else
          values[key] = std::move(value);
      },
      [&values](get_atom, const std::string& key) {
        const auto found = values.find(key);
        return found == values.end() ? std::string{} : found->second;
      },
  };
}

/// Needs no timeouts and no monitors: a request to a rank that dies fails by itself.
class store {
public:
  store(caf::blocking_actor* self, const comm::team& team) : self_{self} {
    for (int rank = 0; rank < team.size(); ++rank) {
      if (auto made = comm::spawn_on<shard>(team, rank, "shard").result())
        shards_.push_back(*made);
      else
        std::cerr << "comm-kv: " << comm::to_status(made.error()).message() << '\n';
    }
    if (shards_.empty()) throw comm::error{comm::errc::aborted, "no shard could be started"};
  }

  /// Answers only when each of the key's living shards has the value.
  std::string set(const std::string& key, const std::string& value) {
    bool is_kept = false;
    std::string failure;
    for (const shard& each : shards_of(key))
      comm::mail(self_, set_atom_v, key, value)
          .request(each, caf::infinite)
          .receive([&] { is_kept = true; }, [&](const caf::error& reason) { failure = describe(reason); });
    return is_kept ? "OK" : failure;
  }

  std::string get(const std::string& key) {
    std::optional<std::string> found;
    std::string failure;
    for (const shard& each : shards_of(key)) {
      comm::mail(self_, get_atom_v, key)
          .request(each, caf::infinite)
          .receive([&](const std::string& value) { found = value; },
                   [&](const caf::error& reason) { failure = describe(reason); });
      if (found) return found->empty() ? "(nil)" : *found;
    }
    return failure;
  }

private:
  [[nodiscard]] std::array<shard, 2> shards_of(const std::string& key) const {
    const std::size_t first = std::hash<std::string>{}(key) % shards_.size();
    return {shards_[first], shards_[(first + 1) % shards_.size()]};
  }

  static std::string describe(const caf::error& reason) {
    const comm::status failure = comm::to_status(reason);
    // Fail if a shard ran out of memory. It may still be alive, and would answer with the old value.
    if (failure.code() == comm::errc::exhausted) failure.check();
    return "ERR both of this key's shards have failed: " + failure.message();
  }

  caf::blocking_actor* self_;
  std::vector<shard> shards_;
};

std::string answer(store& data, const command& order) {
  const std::string key{order.key};
  if (order.verb == "set" && !order.value.empty()) return data.set(key, std::string{order.value});
  if (order.verb == "get" && !key.empty() && order.value.empty()) return data.get(key);
  if (order.verb == "del" && !key.empty() && order.value.empty()) return data.set(key, "");
  return "ERR expected set KEY VALUE, get KEY, del KEY or quit, but got: " + std::string{order.text.substr(0, 80)};
}

/// Answers each line that is not blank. False after `quit`.
bool obey(store& data, std::string_view lines) {
  while (!lines.empty()) {
    const auto* end = std::ranges::find_if(lines, ends_line);
    const command order{{lines.begin(), end}};
    lines = {end == lines.end() ? end : end + 1, lines.end()};
    if (order.verb.empty()) continue;
    const bool is_last = order.verb == "quit" && order.key.empty();
    const std::string reply = is_last ? "OK" : answer(data, order);
    std::cout << reply << '\n';
    app::flush_standard_output();
    if (is_last) return false;
  }
  return true;
}

void obey_input(store& data) {
  line_reader input;
  auto lines = input.next();
  if (lines && (lines->starts_with("\xFF\xFE") || lines->starts_with("\xFE\xFF")))
    throw comm::error{comm::errc::invalid_argument, "the input looks like UTF-16 (convert it with iconv)"};
  while (lines && obey(data, *lines)) lines = input.next();
}

void obey_queue(store& data, const comm::team& team, const std::string& name) {
  const auto commands = comm::queue::create(team, name, {.exclusive = true});
  while (obey(data, commands.recv().start().wait().data.text())) continue;
  comm::queue::unlink(name).check();
}

/// A blocking actor has a thread of its own, so it may wait for input. The other ranks serve until it ends.
void root(caf::blocking_actor* self, const comm::team& team, const std::string& queue_name) {
  if (team.rank() != 0) return;
  try {
    store data{self, team};
    if (queue_name.empty())
      obey_input(data);
    else
      obey_queue(data, team, queue_name);
  } catch (...) {
    comm::abort(team, app::failure_of(std::current_exception()).message());
  }
}

}  // namespace kv

int main(int argc, char** argv) {
  CLI::App program{
      "A store that keeps each key on two ranks. It takes the lines set KEY VALUE, get KEY, del KEY and quit, and "
      "answers each with OK, the value, (nil) or ERR and a reason.",
      "comm-kv"};
  std::string queue_name;
  program.add_option("--queue", queue_name, "Makes a POSIX message queue of this name, and takes the commands from it");
  app::parse(program, argc, argv);

  caf::actor_system_config config;
  config.add_actor_type("shard", kv::keep_values);
  return comm::run<caf::id_block::kv>({.caf = &config}, kv::root, queue_name);
}
