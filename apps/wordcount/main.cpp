// comm-wordcount: every rank pulls blocks of text from a reader on rank 0 and counts them. The ranks then share out
// the words, add up their own, and send the best to the reader to be printed.
#include <comm/actors.hpp>

#include "command_line.hpp"
#include "failure.hpp"
#include "wordcount/block_reader.hpp"
#include "wordcount/tally.hpp"

CAF_BEGIN_TYPE_ID_BLOCK(wordcount, first_custom_type_id)
CAF_ADD_TYPE_ID(wordcount, (wordcount::word_list))
CAF_END_TYPE_ID_BLOCK(wordcount)

namespace wordcount {
namespace {

struct task {
  std::vector<std::string> files;
  std::size_t top = std::numeric_limits<std::size_t>::max();
};

/// Blocks that a rank has asked for at any time. A question and its answer each wait while rank 0 counts a block of
/// its own, so two would leave the other ranks idle.
constexpr int blocks_ahead = 6;
constexpr std::size_t output_block_size = std::size_t{64} << 10;

void print(const std::vector<word_list>& lists, std::size_t top) {
  std::string lines;
  merge(lists, top, [&](const entry& item) {
    lines.append(std::to_string(item.count)).append(1, ' ').append(item.word).push_back('\n');
    if (lines.size() < output_block_size) return;
    std::cout << lines;
    lines.clear();
  });
  std::cout << lines;
  if (!std::cout.flush())
    throw comm::error{comm::errc::system, "cannot write the result: " + std::generic_category().message(errno)};
}

/// It has a thread of its own, because reading blocks.
caf::behavior reader(caf::event_based_actor* self, int ranks, const task& work) {
  struct state {
    block_reader input;
    int ranks_left;
    std::vector<word_list> best;
  };
  const auto my = std::make_shared<state>(state{block_reader{work.files}, ranks});
  self->set_exception_handler([](std::exception_ptr& thrown) { return comm::to_error(app::failure_of(thrown)); });
  return {
      [=](caf::get_atom, const caf::actor& counter) { comm::mail(self, my->input.next()).send(counter); },
      [=, top = work.top](word_list& words) {
        my->best.push_back(std::move(words));
        if (--my->ranks_left != 0) return;
        print(my->best, top);
        self->quit();
      },
  };
}

caf::behavior counter(caf::event_based_actor* self, comm::team team, const task& work) {
  struct state {
    int shares_left;
    int ends_left = blocks_ahead;
    caf::actor source;
    tally counted;
  };
  const auto my = std::make_shared<state>(state{team.size()});
  const auto ask = [=] { comm::mail(self, caf::get_atom_v, team[team.rank()]).send(my->source); };
  if (team.rank() == 0) {
    const auto source = self->spawn<caf::detached>(reader, team.size(), work);
    for (int rank = 0; rank < team.size(); ++rank) comm::mail(self, source).send(team[rank]);
    // Rank 0 ends with the reader or with the first loss, and says why; the others end with rank 0.
    const auto quit = [self](const caf::error& reason) { self->quit(reason); };
    comm::monitor(self, source, quit);
    for (int rank = 1; rank < team.size(); ++rank) comm::monitor(self, team[rank], quit);
  } else {
    comm::monitor(self, team[0], [self](const caf::error&) { self->quit(); });
  }
  return {
      [=](const caf::actor& source) {
        my->source = source;
        for (int i = 0; i < blocks_ahead; ++i) ask();
      },
      [=](const comm::buffer& block) {
        if (!block.empty()) {
          ask();
          my->counted.count(block.text());
        } else if (--my->ends_left == 0) {
          auto shares = my->counted.give_away(team.size(), team.rank());
          for (int rank = 0; rank < team.size(); ++rank) comm::mail(self, std::move(shares[rank])).send(team[rank]);
        }
      },
      [=, top = work.top](const word_list& share) {
        my->counted.add(share);
        if (--my->shares_left == 0) comm::mail(self, my->counted.best(top)).send(my->source);
      },
  };
}

}  // namespace
}  // namespace wordcount

int main(int argc, char** argv) {
  wordcount::task work;
  CLI::App program{"Counts words on all ranks, and prints COUNT WORD lines by falling count.", "comm-wordcount"};
  program.add_option("--top", work.top, "Print only the K most frequent")
      ->type_name("K")
      ->check(CLI::NonNegativeNumber.description(""));
  program.add_option("FILE", work.files, "Text files; - is standard input")->required();
  app::parse(program, argc, argv);
  return comm::run<caf::id_block::wordcount>(argc, argv, wordcount::counter, work);
}
