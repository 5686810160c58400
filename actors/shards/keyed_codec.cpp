#include "actors/shards/keyed_codec.hpp"

#include "actors/shards/stand_ins.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

static_assert(std::has_unique_object_representations_v<keyed_head>, "it is sent as its bytes");

constexpr std::size_t largest_kept_scratch = std::size_t{1} << 20;
/// Leaves room for receipts within the store's limit.
constexpr std::size_t largest_state = std::size_t{500} << 20;
/// What a message needs beside its body.
constexpr std::size_t room_for_head = 8192;

bool has_call(const keyed_head& head) noexcept {
  return head.has(keyed_head::is_once) || head.verb == keyed_verb::relayed;
}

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

// Messages between ranks

template <>
void encoder::save<keyed_message>(const keyed_message& value) {
  out.put(value.head);
  if (has_call(value.head)) out.put(value.call);
  save(std::tie(value.label, value.body, value.handles, value.sender));
}

template <>
void decoder::load<keyed_message>(keyed_message& value) {
  value.head = in.get<keyed_head>();
  if (value.head.shard >= shard_count) codec::damaged("names a shard that does not exist");
  if (has_call(value.head)) value.call = in.get<call_id>();
  auto fields = std::tie(value.label, value.body, value.handles, value.sender);
  load(fields);
}

// Bodies

status body_codec::pack(const caf::mailbox_element& values, keyed_message& into) {
  status outcome;
  try {
    if (compat::has_forwarding_stages(values))
      throw error{errc::invalid_argument, "composed actors and streams do not reach keys"};
    const auto& [types, names] = signature_for(compat::content_of(values));
    out_.out.put_block(names);
    type_table::save(out_, compat::content_of(values), types);
    const bytes_view body = out_.out.view();
    if (body.size() > room_for_head && body.size() + room_for_head > home_.env->config.max_mail)
      throw error{errc::overloaded, "its " + std::to_string(body.size()) + " bytes are more than COMM_MAX_MAIL allows"};
    into.body = body.size() > largest_kept_scratch ? out_.out.take() : bytes{body.begin(), body.end()};
    into.handles = std::move(out_.handles);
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
    decoder in{*this, message.body, {}};
    auto element = types().load_element(in, signature_in(in.in.get_block()));
    in.finish();
    return element;
  } catch (const error& problem) {
    failure = problem.status();
  } catch (const std::exception& problem) {
    failure = status_of(problem, errc::unknown_type);
  }
  return nullptr;
}

const std::pair<signature, bytes>& body_codec::signature_for(const compat::content& values) {
  for (std::size_t tried = 0; tried < sent_.size(); ++tried) {
    if (type_table::has_signature(values, sent_[last_sent_].first)) return sent_[last_sent_];
    last_sent_ = (last_sent_ + 1) % sent_.size();
  }
  signature fresh = types().signature_of(values);
  byte_writer names;
  put_signature(names, fresh);
  if (sent_.size() == most_signatures_kept) sent_.clear();
  last_sent_ = sent_.size();
  return sent_.emplace_back(std::move(fresh), names.take());
}

const signature& body_codec::signature_in(bytes_view names) {
  const std::string_view text{reinterpret_cast<const char*>(names.data()), names.size()};
  if (const auto found = received_.find(text); found != received_.end()) return found->second;
  byte_reader in{names};
  signature fresh = get_signature(in, types());
  if (received_.size() == most_signatures_kept) received_.clear();
  return received_.emplace(text, std::move(fresh)).first->second;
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
