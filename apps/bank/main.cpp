// comm-bank: each account is an actor. Rank 0 moves money between them, and checks that the total never changes.
#include <numeric>
#include <random>

#include <comm/keyed.hpp>

#include "command_line.hpp"

namespace {

using money = std::int64_t;
constexpr money opening_balance = 100;
constexpr int tellers = 64;

struct options {
  int accounts = 100'000;
  int transfers = 100'000;
  int rounds = 3;
};

/// The state is what the account has gained since it was opened.
caf::behavior account(caf::event_based_actor* /*self*/, comm::stored<money> gain) {
  return {[=](caf::get_atom) { return opening_balance + *gain; },
          [=](caf::add_atom, money wish) {
            const money change = std::max(wish, -opening_balance - *gain);
            *gain += change;
            gain.save();
            return change;
          }};
}

/// A death may interrupt any of these requests. With `once`, each still takes effect exactly once.
comm::task<> transfer(caf::event_based_actor* self, comm::keyed_actors<> accounts, options wanted, int teller) {
  std::minstd_rand random{std::random_device{}()};
  const auto any_account = [&] { return accounts.once(random() % wanted.accounts); };
  for (int number = teller; number < wanted.transfers; number += tellers) {
    const money wish = -static_cast<money>(random() % opening_balance);
    const money taken = co_await comm::mail(self, caf::add_atom_v, wish).request(any_account(), caf::infinite);
    co_await comm::mail(self, caf::add_atom_v, -taken).request(any_account(), caf::infinite);
  }
}

comm::task<money> count(caf::event_based_actor* self, comm::keyed_actors<> accounts, options wanted, int teller) {
  money sum = 0;
  for (int number = teller; number < wanted.accounts; number += tellers)
    sum += money{co_await comm::mail(self, caf::get_atom_v).request(accounts.once(number), caf::infinite)};
  co_return sum;
}

comm::task<> root(caf::event_based_actor* self, comm::team team, options wanted) {
  const auto accounts = comm::keyed<money>(team, {.name = "account"}, account);
  for (int round = 1; team.rank() == 0 && round <= wanted.rounds; ++round) {
    std::vector<comm::task<>> transfers;
    std::vector<comm::task<money>> counts;
    for (int teller = 0; teller < tellers; ++teller) transfers.push_back(transfer(self, accounts, wanted, teller));
    for (int teller = 0; teller < tellers; ++teller) counts.push_back(count(self, accounts, wanted, teller));
    co_await comm::all(std::move(transfers));
    const std::vector<money> sums = co_await comm::all(std::move(counts));
    const money total = std::reduce(sums.begin(), sums.end());
    std::cout << "round " << round << ": the total is " << total << std::endl;
    if (total != opening_balance * wanted.accounts) throw comm::error{comm::errc::mismatch, "the total has changed"};
  }
}

}  // namespace

int main(int argc, char** argv) {
  options wanted;
  CLI::App program{"Moves money between accounts, and checks the total. Any rank but 0 may die.", "comm-bank"};
  program.add_option("--accounts", wanted.accounts, "Each opens with 100")->check(CLI::Range(1, 1'000'000'000));
  program.add_option("--transfers", wanted.transfers, "In each round")->check(CLI::Range(0, 1'000'000'000));
  program.add_option("--rounds", wanted.rounds, "Each ends with a count")->check(CLI::Range(1, 1'000'000'000));
  app::parse(program, argc, argv);
  return comm::run(argc, argv, root, wanted);
}
