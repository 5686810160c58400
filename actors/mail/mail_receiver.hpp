#pragma once

#include "actors/mail/blocking_credit.hpp"
#include "actors/mail/handle_stock.hpp"
#include "actors/mail/ref_tracker.hpp"
#include "libcomm/protocol/bulk_receiver.hpp"

namespace comm::detail {

class mail_sender;

/// Mail from one peer: fetches its attachments, delivers it in order, and returns credit as it is handled.
class mail_receiver {
public:
  mail_receiver(peer_port& port, bulk_receiver& bulk, mail_sender& outgoing, const peer_meter& meter,
                actor_directory& directory, ref_tracker& refs, int peer)
      : port_{port},
        bulk_{bulk},
        outgoing_{outgoing},
        meter_{meter},
        directory_{directory},
        config_{directory.env().config},
        self_{directory.env().self.id},
        refs_{refs},
        peer_{peer} {}

  void on_mail(bytes_view frame);
  void on_control(const control_head& head, bytes_view body);
  /// The local actor has ended, or the peer has dropped its handle.
  void forget(caf::actor_id id);
  void drop_cached_proxy() noexcept { last_sender_.reset(); }
  /// Drops what had not arrived whole, and all behind it.
  void fail();
  [[nodiscard]] std::uint64_t delivered() const noexcept { return delivered_; }

private:
  struct mail_cover {
    mail_head head;
    caf::message_id id = caf::make_message_id();
    worker_id third_party = 0;
    std::size_t size = 0;
    /// Above 1 for a run.
    std::uint32_t count = 1;

    [[nodiscard]] bool is_packed() const noexcept { return head.signature >= packed_signature; }
  };

  /// Mail whose attachments are on their way, or anything that must not pass such mail.
  struct held_frame {
    mail_cover cover;
    std::optional<control_head> control;
    bytes body;
    std::vector<attachment_holder> attachments;
    /// Until they are fetched: where the attachments are, and those that are here because they are shared.
    std::vector<std::pair<attachment_head, buffer>> offers;
    std::size_t missing = 0;
    status failure;
    /// What it adds to `fetched_bytes_`.
    std::size_t claim = 0;
  };

  struct known_signature {
    signature types;
    status problem;
  };

  struct inbox {
    caf::strong_actor_ptr actor;
    std::size_t unreturned = 0;
    /// Only for a blocking actor.
    std::unique_ptr<blocking_credit> watch{};
    bool is_polled = false;
  };

  // `on_mail` is flattened; what is rare is kept out of it.
  [[gnu::noinline]] void hold_back(const mail_cover& cover, byte_reader& in);
  void fetch_held();
  void disown_peer(const status& cause);
  void fetch(const std::shared_ptr<held_frame>& item, const attachment_head& attached, buffer shared);
  void release_held();
  void deliver(const mail_cover& cover, bytes_view body, std::span<attachment_holder> attachments,
               const status& failure);
  [[gnu::noinline]] void deliver_run(const mail_cover& run, bytes_view bodies);
  void enqueue(inbox& target, caf::mailbox_element_ptr element, std::size_t cost);
  caf::mailbox_element_ptr decode(const mail_cover& cover, bytes_view body, std::span<attachment_holder> attachments);
  [[gnu::noinline]] void pass_on_packed(const mail_cover& cover, bytes_view body);
  [[gnu::noinline]] void reject(const mail_cover& cover, inbox& target, const status& reason);
  inbox* find_inbox(caf::actor_id id);
  [[gnu::noinline]] inbox* look_up_inbox(caf::actor_id id);
  caf::strong_actor_ptr sender_of(const mail_cover& cover);
  void charge(inbox& target, std::size_t cost);
  [[gnu::noinline]] void note_owing(const inbox& target) { owing_.insert(target.actor->id()); }
  [[gnu::noinline]] void deliver_to_blocking(inbox& target, caf::mailbox_element_ptr element, std::size_t cost);
  void poll_watch(inbox& target, duration pause);
  /// The credit goes back when the actor has handled the mail that it has now.
  [[gnu::noinline]] void return_credit(inbox& target);
  [[gnu::noinline]] void return_all_credit();
  void on_probe(const control_head& probe);
  void apply(const control_head& head, bytes_view body);
  void learn_signature(std::uint32_t number, bytes_view names);
  void on_down(caf::actor_id id, bytes_view encoded_reason);

  peer_port& port_;
  bulk_receiver& bulk_;
  mail_sender& outgoing_;
  peer_meter meter_;
  actor_directory& directory_;
  const settings& config_;
  worker_id self_;
  ref_tracker& refs_;
  int peer_;
  std::vector<known_signature> signatures_;
  std::size_t signature_bytes_ = 0;
  std::unordered_map<caf::actor_id, inbox> inboxes_;
  std::pair<caf::actor_id, inbox*> last_inbox_{};
  /// Credit below a lump, which must come back before it adds up to the sender's total budget.
  std::size_t unreturned_ = 0;
  std::size_t most_unreturned_ = total_mail_budget(config_.mail_budget, directory_.sharers_of_budget(peer_)) / 4;
  std::unordered_set<caf::actor_id> owing_;
  handle_stock last_sender_;
  std::deque<std::shared_ptr<held_frame>> held_;
  /// How many of the first have their memory, and how much that is. An offer costs its sender nothing, so this stays
  /// within `max_mail`.
  std::size_t fetched_ = 0;
  std::size_t fetched_bytes_ = 0;
  std::uint64_t delivered_ = 0;
};

}  // namespace comm::detail
