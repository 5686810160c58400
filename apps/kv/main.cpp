// comm-kv: a store with one shard on each rank, and each key on two of them. Rank 0 takes the commands.
#include <sstream>
#include <unordered_map>

#include <comm/actors.hpp>
#include <comm/queue.hpp>

#include "command_line.hpp"

CAF_BEGIN_TYPE_ID_BLOCK(kv, caf::first_custom_type_id)
CAF_ADD_ATOM(kv, kv, set_atom, "set")
CAF_ADD_ATOM(kv, kv, get_atom, "get")
CAF_END_TYPE_ID_BLOCK(kv)

namespace kv {

/// The empty value stands for none.
using shard = caf::typed_actor<comm::handles<void(set_atom, std::string, std::string)>,
                               comm::handles<std::string(get_atom, std::string)>>;

struct shard_state {
  std::unordered_map<std::string, std::string> values;
};

shard::behavior_type keep_values(shard::stateful_pointer<shard_state> self) {
  auto& values = comm::state_of(self).values;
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
      if (auto made = comm::spawn_on<shard>(team, rank, "shard").wait())
        shards_.push_back(*made);
      else
        std::cerr << "comm-kv: " << comm::to_status(made.error()).message() << '\n';
    }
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
    return "ERR both of this key's shards have failed: " + comm::to_status(reason).message();
  }

  caf::blocking_actor* self_;
  std::vector<shard> shards_;
};

/// Answers each line that is not blank. False after `quit`.
bool obey(store& data, std::istream& input) {
  for (std::string line; std::cout && std::getline(input, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    while (line.ends_with('\r') || line.ends_with('\0')) line.pop_back();
    std::istringstream words{line};
    std::string verb;
    std::string key;
    std::string value;
    std::getline(words >> verb >> key >> std::ws, value);
    if (verb.empty()) continue;
    if (verb == "quit" && key.empty()) {
      std::cout << "OK" << std::endl;
      return false;
    }
    if (verb == "set" && !value.empty())
      std::cout << data.set(key, value);
    else if (verb == "get" && !key.empty() && value.empty())
      std::cout << data.get(key);
    else if (verb == "del" && !key.empty() && value.empty())
      std::cout << data.set(key, "");
    else
      std::cout << "ERR expected set KEY VALUE, get KEY, del KEY or quit, but got: " << line.substr(0, 80);
    std::cout << std::endl;
  }
  return static_cast<bool>(std::cout);
}

void obey_queue(store& data, const comm::team& team, const std::string& name) {
  const auto commands = comm::queue::create(team, name, {.exclusive = true});
  for (bool goes_on = true; goes_on;) {
    const comm::buffer message = commands.recv().start().wait().data;
    std::istringstream input{std::string(reinterpret_cast<const char*>(message.data()), message.size())};
    goes_on = obey(data, input);
  }
  comm::queue::unlink(name).check();
}

/// A blocking actor has a thread of its own, so it may wait for input. The other ranks serve until it ends.
void root(caf::blocking_actor* self, const comm::team& team, const std::string& queue_name) {
  if (team.rank() != 0) return;
  store data{self, team};
  try {
    if (queue_name.empty())
      obey(data, std::cin);
    else
      obey_queue(data, team, queue_name);
  } catch (const comm::error& problem) {
    comm::abort(team, problem.what());
  }
  if (!std::cout) comm::abort(team, "cannot write to standard output");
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
