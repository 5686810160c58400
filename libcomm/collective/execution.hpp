#pragma once

#include "libcomm/collective/schedule.hpp"
#include "libcomm/dispatcher.hpp"

namespace comm::detail {

/// Takes the steps of one schedule, with tagged messages on a team's odd context. Its owner calls it on the loop, and
/// can use it again once it is idle.
class execution {
public:
  class port {
  public:
    /// A callback of the loop. The owner answers with `on_transferred`.
    virtual void transfer_ended(std::size_t transfer, const completion& end) = 0;
    /// The actor that lent the call its memory has ended.
    [[nodiscard]] virtual bool orphaned() const = 0;

  protected:
    ~port() = default;
  };

  [[nodiscard]] schedule& steps() noexcept { return steps_; }
  /// All of these must stay until `clear`. `poster` is the actor that the memory belongs to, if one is known.
  void begin(port& owner, const communicator& members, const collective_call& call, std::uint64_t tag, void* poster);
  /// Takes steps until it has to wait, or fails.
  void advance();
  void on_transferred(std::size_t transfer, const status& outcome, std::size_t size);
  /// Takes no more steps, and has each transfer end as soon as no peer can write its memory.
  void stop();
  void clear() noexcept;

  /// No transfer is running. After `advance`, and without a failure, that is the end.
  [[nodiscard]] bool idle() const noexcept { return sending_ + receiving_ == 0; }
  /// The first failure.
  [[nodiscard]] const status& failure() const noexcept { return failure_; }
  /// The ranks with which a transfer is running.
  [[nodiscard]] std::vector<int> awaited() const;
  /// The ranks that have been sent anything.
  [[nodiscard]] std::vector<int> addressed() const;

private:
  struct running_transfer {
    /// Null once it has ended.
    const step* what;
    ticket name;
  };

  void start(const step& transfer);
  void check(const step& transfer, const status& outcome, std::size_t size);
  void combine(const step& work);

  schedule steps_;
  port* owner_ = nullptr;
  const communicator* members_ = nullptr;
  const collective_call* call_ = nullptr;
  combine_function* kernel_ = nullptr;
  void* poster_ = nullptr;
  std::uint64_t tag_ = 0;
  std::size_t next_ = 0;
  std::size_t sending_ = 0;
  std::size_t receiving_ = 0;
  bool stopped_ = false;
  std::vector<running_transfer> transfers_;
  status failure_;
};

/// "rank 2", with its rank in the job too if that is another.
std::string name_in_team(const communicator& members, int rank);
/// The failure for a share from `sender` that has `size` bytes in place of `expected`.
status other_length(const communicator& members, const collective_call& call, int sender, std::size_t size,
                    std::size_t expected);
/// The failure for the exception that is being handled.
status thrown_by_operation();

}  // namespace comm::detail
