#include "actors/mail/mail_scale.hpp"

#include "actors/mail/mail_frames.hpp"

namespace comm::detail {

std::size_t mail_scale::size_of(const caf::mailbox_element& mail) {
  const std::lock_guard lock{mutex_};
  if (system_ == nullptr) return 0;
  std::size_t size = 0;
  try {
    if (!types_) {
      types_.emplace(*system_);
      if (user_types_) user_types_(*types_);
    }
    const auto& values = compat::content_of(mail);
    if (!type_table::has_signature(values, last_types_)) last_types_ = types_->signature_of(values);
    type_table::save(out_, values, last_types_);
    size = out_.out.view().size();
    for (const auto& each : out_.attachments) size += each.data.size();
  } catch (const std::exception&) {
    // The endpoint meets the same problem, and tells the sender.
    size = 0;
  }
  if (out_.out.view().size() > longest_inline_body) out_.out.take();
  out_.clear();
  return size;
}

void mail_scale::close() {
  const std::lock_guard lock{mutex_};
  system_ = nullptr;
  last_types_.clear();
  types_.reset();
}

}  // namespace comm::detail
