// comm-kv: a store with one keyed actor for each key. Rank 0 takes the commands.
#include <comm/keyed.hpp>
#include <comm/queue.hpp>

#include "command_line.hpp"
#include "failure.hpp"
#include "kv/commands.hpp"
#include "standard_output.hpp"

namespace kv {

/// An empty value means that the key is not set.
using entry =
    caf::typed_actor<comm::handles<std::string(caf::put_atom, std::string)>, comm::handles<std::string(caf::get_atom)>>;

entry::behavior_type keep_value(entry::pointer /*self*/, comm::stored<std::string> value) {
  return {
      [=](caf::put_atom, std::string& fresh) {
        *value = std::move(fresh);
        value->empty() ? value.erase() : value.save();
        return std::string{"OK"};
      },
      [=](caf::get_atom) { return value->empty() ? std::string{"(nil)"} : *value; },
  };
}

struct store {
  /// No command does harm if it is carried out twice, so one that a death has interrupted is simply repeated.
  template <class... Values>
  std::string ask(std::string_view key, const Values&... values) const {
    std::string reply;
    comm::status failure;
    do {
      failure = {};
      comm::mail(self, values...)
          .request(entries[key], caf::infinite)
          .receive([&](std::string& answer) { reply = std::move(answer); },
                   [&](const caf::error& reason) { failure = comm::to_status(reason); });
    } while (failure.code() == comm::errc::outcome_unknown);
    if (failure.code() == comm::errc::exhausted) failure.check();
    return failure.ok() ? reply : "ERR " + failure.message();
  }

  caf::blocking_actor* self;
  comm::keyed_actors<entry> entries;
};

std::string answer(const store& data, const command& order) {
  const bool has_only_key = !order.key.empty() && order.value.empty();
  if (order.key.size() > 4096) return "ERR a key may have 4096 bytes";
  if ((order.verb == "set" && !order.value.empty()) || (order.verb == "del" && has_only_key))
    return data.ask(order.key, caf::put_atom_v, std::string{order.value});
  if (order.verb == "get" && has_only_key) return data.ask(order.key, caf::get_atom_v);
  return "ERR expected set KEY VALUE, get KEY, del KEY or quit, but got: " + std::string{order.text.substr(0, 80)};
}

/// Answers each line that is not blank. False after `quit`.
bool obey(const store& data, std::string_view lines) {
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

void obey_input(const store& data) {
  line_reader input;
  auto lines = input.next();
  if (lines && (lines->starts_with("\xFF\xFE") || lines->starts_with("\xFE\xFF")))
    throw comm::error{comm::errc::invalid_argument, "the input looks like UTF-16 (convert it with iconv)"};
  while (lines && obey(data, *lines)) lines = input.next();
}

void obey_queue(const store& data, const comm::team& team, const std::string& name) {
  const auto commands = comm::queue::create(team, name, {.exclusive = true});
  while (obey(data, commands.recv().start().wait().data.text())) continue;
  comm::queue::unlink(name).check();
}

/// A blocking actor has a thread of its own, so it may wait for input. The other ranks serve until it ends.
void root(caf::blocking_actor* self, const comm::team& team, const std::string& queue, const std::string& directory) {
  try {
    const store data{self, comm::keyed<std::string>(team, {.name = "entry", .directory = directory}, keep_value)};
    if (team.rank() != 0) return;
    data.entries.ready().wait();
    queue.empty() ? obey_input(data) : obey_queue(data, team, queue);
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
  std::string queue;
  std::string directory;
  program.add_option("--queue", queue, "Makes a POSIX message queue of this name, and takes the commands from it");
  program.add_option("--data", directory, "Also keeps the keys in this directory, where the next job finds them");
  app::parse(program, argc, argv);
  return comm::run(comm::run_options{}, kv::root, queue, directory);
}
