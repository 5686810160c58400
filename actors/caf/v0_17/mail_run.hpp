#pragma once

#include <comm/detail/bursts.hpp>

#include "libcomm/recycled.hpp"

namespace comm::detail::compat {

// Bits of an actor's flags that CAF leaves unused.
/// It lives on a loop, and `resume` hands it its mail without CAF.
inline constexpr int takes_runs_flag = 0x00100000;
inline constexpr int has_runs_flag = 0x00200000;
/// CAF has had to hand it its mail since its mailbox was last empty.
inline constexpr int needs_caf_flag = 0x00400000;

/// Plain messages of one list of types from one sender, as one mailbox element. It shows its first message, so a run of
/// one is an element like any other. A longer one is only for an actor that `takes_runs`, and for a proxy.
class mail_run final : public caf::type_erased_tuple, public caf::mailbox_element, public recycled<mail_run> {
public:
  static constexpr std::size_t inline_bytes = 64;

  /// Null for any other element.
  static mail_run* of(caf::mailbox_element& element) noexcept {
    return &typeid(element) == &typeid(mail_run) ? static_cast<mail_run*>(&element) : nullptr;
  }

  /// Empty, with room for `capacity` messages.
  mail_run(caf::strong_actor_ptr from, const record_type& type, std::size_t capacity);
  mail_run(const mail_run&) = delete;
  mail_run& operator=(const mail_run&) = delete;
  ~mail_run() override;

  [[nodiscard]] const record_type& record() const noexcept { return type_; }
  [[nodiscard]] std::byte* first() const noexcept { return first_; }
  [[nodiscard]] std::size_t count() const noexcept {
    const auto bytes = static_cast<std::size_t>((filler_ != nullptr ? filler_->next : end_) - first_);
    return bytes == type_.size ? 1 : bytes / type_.size;
  }

  /// Gives the place for so many more messages.
  std::byte* extend(std::size_t count) noexcept { return std::exchange(end_, end_ + count * type_.size); }
  /// Lets `open` add messages until there are `capacity`, or until `seal`.
  void fill_from(burst& open, std::size_t capacity) noexcept;
  void seal() noexcept {
    if (filler_ == nullptr) return;
    end_ = std::exchange(filler_->next, nullptr);
    filler_->end = nullptr;
    std::exchange(filler_, nullptr)->run.store(nullptr, std::memory_order_relaxed);
  }

  // These need a sealed run.
  [[nodiscard]] bool has_more() const noexcept { return first_ + type_.size != end_; }
  void drop_first() noexcept { first_ += type_.size; }
  void keep_only_last() noexcept { first_ = end_ - type_.size; }
  [[nodiscard]] caf::mailbox_element_ptr copy_of_first() const;

  type_erased_tuple& content() override { return *this; }
  [[nodiscard]] const type_erased_tuple& content() const override { return *this; }
  caf::message move_content_to_message() override { return copy_content_to_message(); }
  [[nodiscard]] caf::message copy_content_to_message() const override { return caf::message::copy(*this); }

  using type_erased_tuple::load;
  using type_erased_tuple::save;
  using type_erased_tuple::stringify;
  [[nodiscard]] std::size_t size() const noexcept override { return type_.count; }
  [[nodiscard]] std::uint32_t type_token() const noexcept override { return type_.token; }
  [[nodiscard]] caf::rtti_pair type(std::size_t i) const noexcept override { return type_.fields[i]->key; }
  [[nodiscard]] const void* get(std::size_t i) const noexcept override { return first_ + type_.offsets[i]; }
  void* get_mutable(std::size_t i) override { return first_ + type_.offsets[i]; }
  [[nodiscard]] bool shared() const noexcept override { return false; }
  [[nodiscard]] std::string stringify(std::size_t i) const override { return copy(i)->stringify(); }
  [[nodiscard]] caf::type_erased_value_ptr copy(std::size_t i) const override { return type_.fields[i]->box(get(i)); }
  caf::error save(std::size_t i, caf::serializer& sink) const override { return copy(i)->save(sink); }
  caf::error load(std::size_t i, caf::deserializer& source) override;

private:
  record_type type_;
  alignas(std::max_align_t) std::array<std::byte, inline_bytes> small_;
  std::unique_ptr<std::byte[]> large_;
  std::byte* first_;
  std::byte* end_;
  burst* filler_ = nullptr;
};

}  // namespace comm::detail::compat
