#include "tests/simulation/mail_model.hpp"

namespace comm::test {
namespace {

constexpr std::size_t cost_of_any_mail = 256;

std::string letter_name(int number) {
  return "letter " + std::to_string(number);
}

std::string producer_name(int number) {
  return "producer " + std::to_string(number);
}

}  // namespace

mail_model::mail_model(sim_fixture& stage, rng random)
    : stage_{stage}, longest_{random.pick<std::size_t>({64, 2000, 2000, 70'000})}, has_urgent_{random.one_in(3)} {
  // CAF 0.17 mislays urgent mail that comes while an actor awaits a reply, even within one process.
  for (int count = random.between(1, 3); count > 0; --count)
    consumers.push_back({random.below(stage.size()), random.one_in(5) ? 1 + random.below(30U) : ~std::size_t{0},
                         has_urgent_ ? 0 : random.pick<unsigned>({0, 3, 20})});
  const int readers = static_cast<int>(consumers.size());
  for (int author = 0, count = random.between(1, 5); author < count; ++author) {
    producer made{random.below(stage.size()), random.below(readers), random.below(readers)};
    made.first = static_cast<int>(letters.size());
    made.last = made.first + random.below(longest_ > 2000 ? 12 : 40);
    made.is_monitored = random.one_in(2);
    made.bolts = random.one_in(2);
    made.reason = random.pick({errc::ok, errc::not_found});
    const auto request_odds = random.pick<unsigned>({0, 2, 8});
    for (int number = made.first; number <= made.last; ++number) {
      auto how = has_urgent_ && random.one_in(6) ? letter::urgent : letter::plain;
      if (random.one_in(request_odds)) how = random.one_in(3) ? letter::detour : letter::request;
      letters.push_back({author, how, random.one_in(2) ? random.scaled(longest_) : random.below(longest_),
                         number == made.last || random.one_in(12)});
    }
    producers.push_back(made);
  }
}

bool mail_model::is_gone(int which) const {
  return consumers[which].has_quit || stage_.is_lost(consumers[which].rank);
}

void mail_model::on_sent(int number) {
  const producer& author = producers[letters[number].author];
  stage_.note(author.rank, "sends " + letter_name(number) + " of kind " + std::to_string(letters[number].how) +
                               " to rank " + std::to_string(consumers[author.target].rank));
  letters[number].is_owed = !stage_.is_ending();
}

void mail_model::on_handled(int number, int by, bytes_view data) {
  if (stage_.is_lost(consumers[by].rank)) return;
  const std::string who = letter_name(number);
  letter& item = letters.at(number);
  producer& author = producers[item.author];
  stage_.note(consumers[by].rank, "handles " + who);
  stage_.expect(by == author.target && same(data, content_of(number).view()), who, "has wrong data or a wrong reader");
  stage_.expect(!std::exchange(item.was_handled, true), who, "came twice");
  if (item.how == letter::detour) return;
  stage_.expect(!author.is_down, who, "came after its sender's down message");
  stage_.expect(number > author.last_handled, who, "was overtaken");
  if (item.how != letter::urgent) author.last_handled = number;
  check_budget(consumers[by], item);
}

/// Credit cannot return within one turn, so what is handled in it was all in the mailbox or on its way at once.
void mail_model::check_budget(consumer& reader, const letter& item) {
  const producer& author = producers[item.author];
  if (std::exchange(reader.turn, stage_.now()) != stage_.now()) reader.handled.clear();
  if (author.rank == reader.rank || stage_.is_lost(author.rank) || stage_.is_ending()) return;
  // A `down` that an awaiting consumer may need goes on overdraft, with the mail before it.
  const auto has_quit = [&](const producer& each) { return each.has_quit && each.rank == author.rank; };
  if (reader.stall_odds != 0 && std::ranges::any_of(producers, has_quit)) return;
  const std::size_t budget = stage_.shape().configs[reader.rank].mail_budget;
  const std::size_t bound = std::max((has_urgent_ ? 2 : 1) * budget, budget / 4 + cost_of_any_mail + longest_);
  stage_.expect((reader.handled[author.rank] += cost_of_any_mail + item.size) <= bound, producer_name(item.author),
                "has put more than the budget into a mailbox");
}

void mail_model::on_answered(int number, const status& outcome, bytes_view data) {
  letter& item = letters[number];
  const producer& author = producers[item.author];
  if (stage_.is_lost(author.rank)) return;
  const std::string who = letter_name(number);
  stage_.note(author.rank, "has the answer to " + who + " " + outcome.message());
  stage_.expect(!std::exchange(item.was_answered, true), who, "was answered twice");
  if (outcome.ok()) return stage_.expect(same(data, content_of(number).view()), who, "has a wrong answer");
  const bool relay_is_gone = item.how == letter::detour && is_gone(author.relay);
  stage_.expect(is_gone(author.target) || relay_is_gone || stage_.is_ending(), who, "failed: " + outcome.message());
}

void mail_model::on_refused(int author, const status& reason) {
  stage_.expect(stage_.is_lost(producers[author].rank), producer_name(author), "got an error: " + reason.message());
}

void mail_model::on_producer_down(int author, const status& reason) {
  producer& ended = producers[author];
  if (is_gone(ended.target)) return;
  stage_.note(consumers[ended.target].rank, "sees the end of " + producer_name(author));
  ended.is_down = true;
  stage_.expect((ended.has_quit && reason.code() == ended.reason) || stage_.is_lost(ended.rank) || stage_.is_ending(),
                producer_name(author), "was said to have ended with: " + reason.message());
}

void mail_model::on_consumer_gone(int author, int which, const status& reason) {
  if (stage_.is_lost(producers[author].rank)) return;
  stage_.note(producers[author].rank, "misses consumer " + std::to_string(which));
  stage_.expect(is_gone(which) || stage_.is_ending(), producer_name(author),
                "misses a consumer that lives: " + reason.message());
}

void mail_model::check() {
  for (const producer& author : producers) {
    if (is_gone(author.target) || stage_.is_lost(author.rank)) continue;
    for (int number = author.first; number <= author.last; ++number) {
      const letter& item = letters[number];
      stage_.expect(item.was_handled || !item.is_owed || item.how == letter::detour, letter_name(number), "was lost");
    }
  }
}

}  // namespace comm::test
