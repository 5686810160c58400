// The keyed requests that a process has sent and that have no answer yet. Each is with a holder, which is the member or
// the client's link that it was last sent to.
#pragma once

#include "actors/shards/answer_target.hpp"
#include "actors/shards/numbered_table.hpp"

namespace comm::detail {

/// Mail that cannot go yet, by its number.
using held_messages = std::map<std::uint64_t, keyed_message>;

class open_requests {
public:
  static constexpr std::uint64_t nobody = ~std::uint64_t{0};

  explicit open_requests(shard_port& port) : port_{port} {}

  /// Before a request is sent, which has its number. If it may be repeated, this names its call unless that has a name,
  /// and gives the copy for `add`.
  [[nodiscard]] std::unique_ptr<keyed_message> prepare(keyed_message& mail) {
    return mail.head.has(keyed_head::is_once) ? copy_to_repeat(mail) : nullptr;
  }
  void add(std::uint64_t number, answer_target&& asker, std::uint64_t holder, std::unique_ptr<keyed_message> copy) {
    open_.add(number, std::move(asker), holder, std::move(copy));
  }
  /// Does nothing for mail that is no open request.
  void move(std::uint64_t number, std::uint64_t holder);
  /// It counts only while the request has a holder, which must be `from` if that is given.
  void answer(keyed_message&& reply, std::optional<std::uint64_t> from = {});

  /// The holder is lost. Its requests fail, but `hold` gets the copy of each that may be repeated.
  void recover(std::uint64_t holder, const status& reason, const std::function<void(const keyed_message&)>& hold);
  /// That mail has no way left to its job.
  void give_up(const held_messages& mail, const status& reason);
  void fail_all(const status& reason);

  /// A request may be repeated whose receipt is kept only while its caller is a member.
  [[nodiscard]] bool needs_membership() const;

private:
  struct request {
    request(answer_target&& target, std::uint64_t first_holder, std::unique_ptr<keyed_message> mail)
        : asker{std::move(target)}, holder{first_holder}, copy{std::move(mail)} {}

    answer_target asker;
    std::uint64_t holder;
    /// Null unless it may be repeated.
    std::unique_ptr<keyed_message> copy;
    /// A lost holder has had it.
    bool was_sent = false;
  };

  std::unique_ptr<keyed_message> copy_to_repeat(keyed_message& mail);
  void fail(std::uint64_t number, const status& reason);
  void erase(std::uint64_t number, const request& ended);

  shard_port& port_;
  numbered_table<request> open_;
  /// The shards and the numbers of those that may be repeated, and were named here.
  std::set<std::pair<shard_id, std::uint64_t>> repeatable_;
};

}  // namespace comm::detail
