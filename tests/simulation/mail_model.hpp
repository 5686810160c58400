// What the actors of the mail program do, and what each must see. It knows nothing of CAF.
#pragma once

#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {

class mail_model {
public:
  struct consumer {
    int rank;
    /// It quits after so many letters.
    std::size_t appetite;
    /// After one letter in so many it takes no mail for a while.
    unsigned stall_odds;
    bool has_quit = false;
    /// The bytes of each rank's mail that it has handled in its rank's present turn.
    duration turn{};
    std::map<int, std::size_t> handled;
  };

  struct producer {
    int rank;
    int target;
    /// The consumer that passes its detours on.
    int relay;
    /// The indices of its first and last letter.
    int first = 0;
    int last = 0;
    bool is_monitored = false;
    /// It quits as soon as it has its answers, whatever still waits for credit.
    bool bolts = false;
    errc reason = errc::ok;
    int last_handled = -1;
    bool has_quit = false;
    bool is_down = false;
  };

  struct letter {
    enum way { plain, urgent, request, detour };

    int author;
    way how;
    std::size_t size;
    /// The author asks for room after it.
    bool ends_burst;
    /// It was sent before the job began to end.
    bool is_owed = false;
    bool was_handled = false;
    bool was_answered = false;
  };

  mail_model(sim_fixture& stage, rng random);

  [[nodiscard]] buffer content_of(int number) const { return content(number, letters[number].size); }
  void on_sent(int number);
  void on_handled(int number, int by, bytes_view data);
  void on_answered(int number, const status& outcome, bytes_view data);
  /// An error that answers no request, which load must never cause.
  void on_refused(int author, const status& reason);
  /// The author's target has seen it end.
  void on_producer_down(int author, const status& reason);
  /// A producer could not find the consumer, or has seen it end.
  void on_consumer_gone(int author, int which, const status& reason);
  void check();

  std::vector<consumer> consumers;
  std::vector<producer> producers;
  std::vector<letter> letters;

private:
  [[nodiscard]] bool is_gone(int which) const;
  void check_budget(consumer& reader, const letter& item);

  sim_fixture& stage_;
  std::size_t longest_;
  bool has_urgent_;
};

}  // namespace comm::test
