#include "actors/caf/mailbox.hpp"

#include "actors/caf/runs.hpp"
#include "actors/caf/v0_17/inbox.hpp"
#include "actors/caf/v0_17/mail_run.hpp"

namespace comm::detail::compat {

const char* const actor_thread_name = "caf.actor";

struct blocking_inbox {
  friend auto pointer_to(blocking_inbox tag);
};
template struct private_member<blocking_inbox, &caf::blocking_actor::mailbox_type::inbox_>;

namespace {

/// Reads words that the actor's thread writes without a lock, and follows no pointer that it could change.
mailbox_state sample(caf::local_actor& actor, const auto& inbox, auto& normal, auto& urgent) {
  if (inbox.closed()) return {};
  const bool is_idle = inbox.blocked();
  return {.is_idle = is_idle,
          .is_handling = !is_idle && (!is_blocking(actor) || actor.current_mailbox_element() != nullptr),
          .queued = is_idle ? 0 : normal.total_task_size() + urgent.total_task_size() + (inbox.empty() ? 0 : 1),
          .skipped = normal.cache().total_task_size() + urgent.cache().total_task_size()};
}

/// An actor with runs lives on the loop, which is the caller.
mailbox_state sample_with_runs(caf::scheduled_actor& actor) {
  if (inbox_of(actor).closed() || inbox_of(actor).blocked()) return {};
  actor.mailbox().fetch_more();
  mailbox_state state = sample(actor, inbox_of(actor), normal_queue(actor), urgent_queue(actor));
  const caf::mailbox_element* mail = normal_queue(actor).peek();
  for (std::size_t left = normal_queue(actor).total_task_size(); left != 0; --left) {
    state.queued += count_of(*mail) - 1;
    if (left != 1) mail = static_cast<const caf::mailbox_element*>(mail->next);
  }
  return state;
}

class watched_element final : public caf::mailbox_element {
public:
  watched_element(caf::mailbox_element_ptr inner, std::shared_ptr<handling_listener> listener, std::size_t cost)
      : mailbox_element{std::move(inner->sender), inner->mid, {}},
        inner_{std::move(inner)},
        listener_{std::move(listener)},
        cost_{cost} {}
  watched_element(const watched_element&) = delete;
  watched_element& operator=(const watched_element&) = delete;
  ~watched_element() override { listener_->on_handled(cost_); }

  caf::type_erased_tuple& content() override { return inner_->content(); }
  [[nodiscard]] const caf::type_erased_tuple& content() const override { return std::as_const(*inner_).content(); }
  caf::message move_content_to_message() override { return inner_->move_content_to_message(); }
  [[nodiscard]] caf::message copy_content_to_message() const override { return inner_->copy_content_to_message(); }

private:
  caf::mailbox_element_ptr inner_;
  std::shared_ptr<handling_listener> listener_;
  std::size_t cost_;
};

}  // namespace

mailbox_state mailbox_of(caf::abstract_actor& actor) {
  if (auto* scheduled = dynamic_cast<caf::scheduled_actor*>(&actor))
    return actor.getf(has_runs_flag)
               ? sample_with_runs(*scheduled)
               : sample(*scheduled, inbox_of(*scheduled), normal_queue(*scheduled), urgent_queue(*scheduled));
  auto* blocking = dynamic_cast<caf::blocking_actor*>(&actor);
  if (blocking == nullptr) return {};
  auto& [normal, urgent] = blocking->mailbox().queue().queues();
  return sample(*blocking, blocking->mailbox().*pointer_to(blocking_inbox{}), normal, urgent);
}

bool has_pressing_mail(caf::scheduled_actor& actor) {
  actor.mailbox().fetch_more();
  if (!urgent_queue(actor).empty()) return true;
  // CAF gives only the first element, which leads to the others.
  const caf::mailbox_element* mail = normal_queue(actor).peek();
  for (std::size_t left = std::min(normal_queue(actor).total_task_size(), pressing_mail_depth); left != 0; --left) {
    if (is_pressing(*mail)) return true;
    if (left != 1) mail = static_cast<const caf::mailbox_element*>(mail->next);
  }
  return false;
}

const caf::mailbox_element* only_mail_of(caf::scheduled_actor& actor) {
  return actor.mailbox().size() == 1 ? actor.mailbox().peek() : nullptr;
}

caf::mailbox_element_ptr handling_watch::add(caf::mailbox_element_ptr element, std::size_t cost) {
  return caf::mailbox_element_ptr{new watched_element{std::move(element), listener_, cost}};
}

/// No message is shared on this version.
bool handling_watch::has_reported(const shared_message& /*watched*/) {  // NOLINT(*-convert-member-functions-to-static)
  return true;
}

}  // namespace comm::detail::compat
