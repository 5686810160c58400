#include "actors/caf/v0_17/mail_run.hpp"

#include "actors/caf/runs.hpp"

namespace comm::detail::compat {

mail_run::mail_run(caf::strong_actor_ptr from, const record_type& type, std::size_t capacity)
    : type_{type},
      large_{capacity * type.size > inline_bytes ? new std::byte[capacity * type.size] : nullptr},
      first_{large_ ? large_.get() : small_.data()},
      end_{first_} {
  sender = std::move(from);
  mid = caf::make_message_id();
}

mail_run::~mail_run() {
  seal();
  give_back_handle(std::move(sender));
}

void mail_run::fill_from(burst& open, std::size_t capacity) noexcept {
  filler_ = &open;
  open.next = end_;
  open.end = first_ + capacity * type_.size;
  open.run.store(this, std::memory_order_relaxed);
}

caf::mailbox_element_ptr mail_run::copy_of_first() const {
  auto* single = new mail_run{sender, type_, 1};
  copy_bytes(single->extend(1), first_, type_.size);
  return caf::mailbox_element_ptr{single};
}

caf::error mail_run::load(std::size_t i, caf::deserializer& source) {
  const auto value = copy(i);
  caf::error problem = value->load(source);
  std::memcpy(get_mutable(i), value->get(), type_.fields[i]->size);
  return problem;
}

std::size_t count_of(const caf::mailbox_element& mail) noexcept {
  const mail_run* run = mail_run::of(const_cast<caf::mailbox_element&>(mail));
  return run != nullptr ? run->count() : 1;
}

caf::mailbox_element_ptr take_first(caf::mailbox_element_ptr& mail) {
  mail_run* run = mail_run::of(*mail);
  if (run != nullptr) run->seal();
  if (run == nullptr || !run->has_more()) return std::move(mail);
  auto first = run->copy_of_first();
  run->drop_first();
  return first;
}

}  // namespace comm::detail::compat
