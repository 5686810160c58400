#pragma once

#include <comm/team.hpp>

#include "libcomm/collective/execution.hpp"
#include "libcomm/collective/team_segment.hpp"

namespace comm::detail {

class collective_actor;

struct team_access {
  static team make(std::shared_ptr<const communicator> members) noexcept { return team{std::move(members)}; }
};

/// What each rank tells the others in a `dup` or a `split`.
struct ballot {
  std::int32_t color = 0;
  std::int32_t key = 0;
  /// Never offered before by any rank of the job. A new team takes its first rank's.
  std::uint32_t context = 0;
};

/// One call of a collective on one rank. From its start on it belongs to the collective actor.
class collective_task final : public compound_work, public execution::port, public recycled<collective_task> {
public:
  struct team_order {
    /// Null once nobody wants it.
    team* result;
    std::vector<ballot> ballots;
    /// Its number in the `context_table`, or 0 if it has not started.
    std::uint64_t number = 0;
  };

  /// The rounds that the actor runs for its own ends come before the call's own, or in place of it.
  enum class phase : std::uint8_t { own, inviting, voting, counting };

  struct inner_state {
    collective_call call;
    std::array<std::uint64_t, 2> counts{};
    team_segment::invitation invitation;
    std::optional<team_segment> segment;
    std::optional<std::uint64_t> delivered_before;
    duration pause{};
    std::uint64_t timer = 0;
  };

  /// This many of the actor's checks must find a call running before it is shown to other ranks.
  static constexpr int age_to_show = 2;

  explicit collective_task(collective_call&& arguments) noexcept : call{std::move(arguments)} {}

  bool try_at_once(request_state& self) override;
  void start(request_state& self) override;
  void interrupt(errc why) override;
  [[nodiscard]] std::string_view title() const override;
  [[nodiscard]] std::array<loan, 2> loans(const communicator& team) const override;
  bool refuse(const status& reason) override;
  bool give_memory_back() override;
  void transfer_ended(std::size_t transfer, const completion& end) override;
  [[nodiscard]] bool orphaned() const override;

  [[nodiscard]] const communicator& members() const noexcept { return *request->members; }
  inner_state& inner_rounds() {
    if (!inner) inner = std::make_unique<inner_state>();
    return *inner;
  }
  /// The arguments and the tag of the present round.
  [[nodiscard]] const collective_call& round() const noexcept { return stage == phase::own ? call : inner->call; }
  [[nodiscard]] std::uint64_t round_tag() const noexcept { return tag + rounds; }
  [[nodiscard]] bool borrows() const noexcept {
    return !order && !call.owns_memory && !(call.input.empty() && call.output.empty());
  }
  [[nodiscard]] bool has_lost_memory() const { return request->owner != nullptr && borrows() && orphaned(); }
  /// The ranks that the present round waits for.
  [[nodiscard]] std::vector<int> awaited() const;
  void wait_anew() noexcept { age = age == age_to_show ? 0 : age; }
  /// "collective 3 (barrier)", counted from 1.
  [[nodiscard]] std::string name() const;
  /// A failure of this rank's, in words that also make sense on the others.
  [[nodiscard]] status explain(const status& cause) const;
  /// The failure that a timeout or a cancel makes. It names the ranks that hold the call up.
  [[nodiscard]] status explain_interruption(errc why) const;
  /// The caller's team, once the ballots are in; nothing for a negative color.
  [[nodiscard]] std::optional<communicator> elected() const;

  collective_call call;
  std::unique_ptr<team_order> order;
  /// Why it fails as soon as it has its place in the sequence.
  status refusal;
  request_state* request = nullptr;
  std::uint64_t sequence = 0;
  std::uint64_t tag = 0;
  phase stage = phase::own;
  std::uint64_t rounds = 0;
  std::unique_ptr<inner_state> inner;
  /// While a round runs, one of these two is set. A call may have posted before the actor lists it.
  std::unique_ptr<execution> work;
  team_segment* segment = nullptr;
  /// How many of the actor's checks have found it running.
  int age = 0;
  std::uint64_t probe_timer = 0;
  /// Who has answered the probe; empty before that.
  std::vector<bool> present;

private:
  collective_actor* actor_ = nullptr;
};

}  // namespace comm::detail
