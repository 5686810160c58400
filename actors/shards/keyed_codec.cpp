#include "actors/shards/keyed_codec.hpp"

#include "actors/mail/mail_frames.hpp"
#include "actors/shards/stand_ins.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

/// Leaves room for receipts within the store's limit.
constexpr std::size_t largest_state = std::size_t{500} << 20;
/// What a message needs beside its body.
constexpr std::size_t room_for_head = 8192;

/// A state outlives every actor, so it can name only keys.
class state_context final : public codec_context {
public:
  explicit state_context(keyed_home* home) : home_{home} {}
  state_context(const state_context&) = delete;
  state_context& operator=(const state_context&) = delete;
  ~state_context() = default;

  actor_name name_of(const caf::weak_actor_ptr& handle) override {
    if (handle) throw error{errc::unknown_type, "a keyed actor's state can hold the handles of keys, but no others"};
    return {};
  }
  caf::strong_actor_ptr handle_of(actor_name /*name*/) override { return nullptr; }
  caf::strong_actor_ptr handle_at(std::string_view address) override {
    return keyed_handle::make(std::string{address}, *home_, {});
  }
  /// Only for its actor system, which any thread may ask for: `first_state_of` has refused the types that need more.
  type_table& types() override { return home_->worker.directory->types(); }

private:
  keyed_home* home_;
};

}  // namespace

// Bodies

status body_codec::pack(const caf::mailbox_element& values, keyed_message& into) {
  status outcome;
  try {
    if (compat::has_forwarding_stages(values))
      throw error{errc::invalid_argument, "composed actors and streams do not reach keys"};
    const compat::content& content = compat::content_of(values);
    const value_types_ptr& types = types_of(content);
    type_table::save(out_, content, *types->known);
    const std::size_t size = types->names.size() + out_.out.view().size();
    if (size > room_for_head && size + room_for_head > home_.env->config.max_mail)
      throw error{errc::overloaded, "its " + std::to_string(size) + " bytes are more than COMM_MAX_MAIL allows"};
    into.types = types;
    into.body.take_from(out_.out);
    if (!out_.handles.empty()) into.handles = std::move(out_.handles);
  } catch (const error& problem) {
    outcome = problem.status();
  } catch (const std::exception& problem) {
    outcome = status_of(problem, errc::unknown_type);
  }
  out_.clear();
  return outcome;
}

void body_codec::pack_error(const status& failure, keyed_message& into) {
  static_cast<void>(pack(*compat::make_element(nullptr, caf::make_message_id(), to_error(failure)), into));
}

caf::mailbox_element_ptr body_codec::unpack(keyed_message& message, status& failure,
                                            const std::shared_ptr<const client_link>& link) {
  handles_ = message.handles;
  link_ = link;
  try {
    std::optional<signature>& known = message.types->known;
    if (!known) {
      byte_reader names{message.types->names};
      known = get_signature(names, types());
    }
    decoder in{*this, message.body.view(), {}};
    auto element = types().load_element(in, *known);
    in.finish();
    return element;
  } catch (const error& problem) {
    failure = problem.status();
  } catch (const std::exception& problem) {
    failure = status_of(problem, errc::unknown_type);
  }
  return nullptr;
}

const value_types_ptr& body_codec::types_of(const compat::content& values) {
  for (std::size_t tried = 0; tried < sent_.size(); ++tried) {
    if (type_table::has_signature(values, *sent_[last_sent_]->known)) return sent_[last_sent_];
    last_sent_ = (last_sent_ + 1) % sent_.size();
  }
  signature fresh = types().signature_of(values);
  byte_writer names;
  put_signature(names, fresh);
  if (names.view().size() > longest_signature) codec::damaged("has types whose names are over 1 MiB long in all");
  if (sent_.size() == most_signatures_kept) sent_.clear();
  last_sent_ = sent_.size();
  sent_.emplace_back(new value_types{names.view()})->known = std::move(fresh);
  return sent_.back();
}

/// The encoder lists each living actor after it has asked for its name, which is its place in that list from 1.
actor_name body_codec::name_of(const caf::weak_actor_ptr& handle) {
  return handle.lock() ? actor_name{0, out_.handles.size() + 1} : actor_name{};
}

caf::strong_actor_ptr body_codec::handle_of(actor_name name) {
  if (name.id > handles_.size()) codec::damaged("names an actor that it does not have");
  return name.id != 0 ? handles_[name.id - 1] : nullptr;
}

caf::strong_actor_ptr body_codec::handle_at(std::string_view address) {
  return keyed_handle::make(std::string{address}, home_, link_);
}

// Receipts

bytes stored_form_of(const keyed_message& answer) {
  bytes stored;
  const auto names = static_cast<std::uint32_t>(answer.types->names.size());
  stored.reserve(sizeof names + names + answer.body.view().size());
  for (const bytes_view part : {bytes_of(names), bytes_view{answer.types->names}, answer.body.view()})
    stored.insert(stored.end(), part.begin(), part.end());
  return stored;
}

keyed_message answer_from(bytes_view stored) {
  byte_reader in{stored};
  const bytes_view names = in.get_block();
  // Damaged names fail the request where they are read.
  return {.types = new value_types{names.size() <= longest_signature ? names : bytes_view{}},
          .body = message_body{in.rest()}};
}

// States

bytes first_state_of(const keyed_kind& kind, keyed_home& home) {
  for (const shape& each : {shape_of<caf::message>(), shape_of<caf::error>()})
    if (kind.layout.find(each.kind) != std::string::npos)
      throw error{errc::unknown_type, "a keyed actor's state cannot hold " + each.kind};
  // The table is made on first use, which must be on the loop.
  home.worker.directory->types();
  const auto cell = kind.make_state();
  cell->home = home.shared_from_this();
  return encode_state(*cell);
}

bytes encode_state(const state_cell& cell) {
  state_context context{cell.home.get()};
  encoder out{context, encoder::no_attachments};
  cell.encode(out);
  const std::size_t limit = std::min(largest_state, cell.home->env->config.max_mail / 2);
  if (out.out.view().size() > limit)
    throw error{errc::overloaded, "a state of " + std::to_string(out.out.view().size()) +
                                      " bytes cannot be saved: the limit is " + std::to_string(limit)};
  return out.out.take();
}

void decode_state(state_cell& cell, bytes_view data) {
  state_context context{cell.home.get()};
  decoder in{context, data, {}};
  cell.decode(in);
  in.finish();
}

}  // namespace comm::detail
