#include <algorithm>

#include "libcomm/dispatcher.hpp"
#include "libcomm/memory/buffer_access.hpp"

namespace comm {

using namespace detail;

namespace {

[[noreturn, gnu::noinline]] void refuse_empty_team() {
  throw error{errc::invalid_argument, "this team is empty"};
}

request_state* tagged(const messenger& peers, op kind, int rank, std::uint64_t tag) {
  auto* state = make_request(peers, kind, rank);
  state->result.tag = tag;
  return state;
}

request_state* claimed(const messenger& peers, claim message) {
  auto* state = tagged(peers, op::recv_claimed, any_source, 0);
  state->result.message = message;
  return state;
}

status check_access(const request_state& request) {
  const region& remote = request.extra->remote;
  const std::size_t offset = request.extra->offset;
  const std::size_t size = request.memory.size();
  if (offset > remote.size() || size > remote.size() - offset)
    return {errc::out_of_bounds, std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                                     " are outside a region of " + std::to_string(remote.size()) + " bytes"};
  if ((request.kind == op::put || request.extra->update.kind != atomic_kind::none) && !remote.writable())
    return {errc::refused, "the region is read-only (expose it with permission::writable)"};
  return {};
}

/// `fill(request_state&)` gives it its memory.
template <class Fill>
request_state* remote_access(const std::shared_ptr<const communicator>& team, op kind, const region& remote,
                             std::size_t offset, Fill fill) {
  if (team == nullptr) refuse_empty_team();
  // As a task, to skip the check of a rank: the region names the peer, which need not be in the team.
  std::unique_ptr<request_state> state{make_request(*team, op::task, any_source)};
  if (state->context >= first_team_context) state->team = team;
  const int peer = state->peer = team->home->find_peer(messenger_access::owner_of(remote));
  state->kind = kind;
  state->more().remote = remote;
  state->more().offset = offset;
  fill(*state);
  state->result.size = state->memory.size();
  state->result.peer = peer < 0 ? -1 : team->rank_of(peer);
  state->result.outcome =
      peer < 0 ? status{errc::unreachable, "the region's owner is not a peer of this worker"} : check_access(*state);
  return state.release();
}

void lend(request_state& request, const draft_data& data) noexcept {
  if (data.value.size != 0) return request.keep(data.value);
  request.memory = for_reading(data.memory);
  request.result.size = data.memory.size();
  request.container = data.container;
  request.borrows = !data.memory.empty();
}

bool send_at_once(const communicator& members, const send_draft& draft, caller_kind caller) {
  if (draft.to < 0 || (members.size != 0 && draft.to >= members.size) || members.context == late_world_context)
    return false;
  return members.home->send_at_once(members.peer_of(draft.to), members.context, draft.tag, draft.local(), caller);
}

}  // namespace

template <class Draft>
draft_slot<Draft>::draft_slot(draft_slot&& other) noexcept  // NOLINT(*-member-init)
    : members_{std::move(other.members_)} {
  if (members_ != nullptr) new (&draft_) Draft{other.draft_};
}

template draft_slot<access_draft>::draft_slot(draft_slot&& other) noexcept;
template draft_slot<send_draft>::draft_slot(draft_slot&& other) noexcept;

template <>
bool draft_slot<access_draft>::try_at_once(int& peer, caller_kind /*caller*/) {
  if (messenger_access::mapping_of(draft_.remote).cookie == 0 || !members_->home->access_at_once(draft_, peer))
    return false;
  peer = members_->rank_of(peer);
  members_ = nullptr;
  return true;
}

template <>
request_state* draft_slot<access_draft>::make_request() {
  return remote_access(std::exchange(members_, {}), draft_.writes ? op::put : op::get, draft_.remote, draft_.offset,
                       [this](request_state& state) { lend(state, draft_); });
}

template <>
bool draft_slot<send_draft>::try_at_once(int& peer, caller_kind caller) {
  if (!send_at_once(*members_, draft_, caller)) return false;
  peer = draft_.to;
  members_ = nullptr;
  return true;
}

template <>
[[gnu::flatten]] request_state* draft_slot<send_draft>::make_request() {
  if (members_ == nullptr) refuse_empty_team();
  request_state* const state = detail::make_request(std::exchange(members_, {}), op::send, draft_.to);
  state->result.tag = draft_.tag;
  lend(*state, draft_);
  return state;
}

template <>
[[gnu::flatten]] request_end* draft_slot<send_draft>::start_at_once() {
  // The state is made while the message is on its way.
  if (!send_at_once(*members_, draft_, caller_kind::goes_on)) return nullptr;
  auto* const state = new request_state{*members_, op::send};
  state->result.peer = draft_.to;
  state->result.tag = draft_.tag;
  state->result.size = draft_.local().size();
  state->ended.store(true, std::memory_order_relaxed);
  members_ = nullptr;
  return state;
}

source_data::source_data(const gather_list& pieces) : owned_{total_size(pieces)} {
  std::byte* at = owned_.writable().data();
  for (const auto piece : pieces) {
    copy_bytes(at, piece.data(), piece.size());
    at += piece.size();
  }
  bytes_ = owned_.view();
}

const communicator& messenger_access::communicator_of(const messenger& peers) {
  if (peers.communicator_ == nullptr) refuse_empty_team();
  return *peers.communicator_;
}

void messenger_access::lend(request_state& request, source_data&& data) noexcept {
  if (data.value_.size != 0) return request.keep(data.value_);
  request.memory = for_reading(data.bytes_);
  request.result.size = data.bytes_.size();
  request.container = data.container_;
  request.borrows = data.owned_.empty() && !data.bytes_.empty();
  if (!data.owned_.empty()) request.result.data = std::move(data.owned_);
}

void messenger_access::lend(request_state& request, target_data&& data) {
  request.memory = data.bytes_;
  request.container = data.container_;
  request.element_size = data.element_size_;
  request.borrows = (data.owned_.empty() || !data.pieces_.empty()) && !data.bytes_.empty();
  if (!data.owned_.empty()) request.result.data = std::move(data.owned_);
  if (!data.pieces_.empty()) request.more().pieces = std::move(data.pieces_);
}

region messenger_access::make_region(worker_id owner, std::uint64_t number, std::size_t size,
                                     permission mode) noexcept {
  region handle;
  handle.owner_ = owner;
  handle.number_ = number;
  handle.size_ = size;
  handle.writable_ = mode == permission::writable ? 1 : 0;
  return handle;
}

void messenger_access::add_key(region& handle, std::uint16_t driver, const std::array<std::uint64_t, 4>& key) noexcept {
  const auto* free = std::ranges::find(handle.drivers_, 0);
  if (free == handle.drivers_.end()) return;
  const auto slot = static_cast<std::size_t>(free - handle.drivers_.begin());
  handle.drivers_[slot] = driver;
  handle.keys_[slot] = key;
}

const std::array<std::uint64_t, 4>* messenger_access::key_of(const region& handle, std::uint16_t driver) noexcept {
  const auto* found = std::ranges::find(handle.drivers_, driver);
  return found != handle.drivers_.end() ? &handle.keys_[found - handle.drivers_.begin()] : nullptr;
}

request_state* messenger::prepare_send(int to, std::uint64_t tag, buffer data) const {
  auto* state = tagged(*this, op::send, to, tag);
  messenger_access::lend(*state, source_data{std::move(data)});
  return state;
}

[[gnu::flatten]] request_state* messenger::prepare_recv(int from, std::uint64_t tag, std::span<std::byte> into,
                                                        std::uint32_t element_size) const {
  auto* state = tagged(*this, op::recv, from, tag);
  state->memory = into;
  state->element_size = element_size;
  state->borrows = !into.empty();
  return state;
}

void messenger::give(request_state& state, buffer owned, scatter_list pieces) {
  state.result.data = std::move(owned);
  state.borrows = !pieces.empty();
  if (!pieces.empty()) state.more().pieces = std::move(pieces);
}

void messenger::set_container(request_state& state, container_ref container) noexcept {
  state.container = container;
}

operation<received> messenger::recv(int from, std::uint64_t tag) const {
  auto* state = tagged(*this, op::recv, from, tag);
  state->allocates = true;
  return operation<received>{state};
}

operation<probed> messenger::probe(int from, std::uint64_t tag) const {
  return operation<probed>{tagged(*this, op::probe, from, tag)};
}

operation<probed> messenger::matched_probe(int from, std::uint64_t tag) const {
  return operation<probed>{tagged(*this, op::matched_probe, from, tag)};
}

operation<received> messenger::recv(claim message, target_data into) const {
  auto* state = claimed(*this, message);
  messenger_access::lend(*state, std::move(into));
  return operation<received>{state};
}

operation<received> messenger::recv(claim message) const {
  auto* state = claimed(*this, message);
  state->allocates = true;
  return operation<received>{state};
}

region messenger::expose_bytes(std::span<const std::byte> memory, container_ref container, permission mode) const {
  return messenger_access::communicator_of(*this).home->expose(memory, container, mode);
}

operation<done> messenger::withdraw(const region& own) const {
  auto* state = tagged(*this, op::withdraw, any_source, 0);
  state->more().remote = own;
  return operation<done>{state};
}

request_state* messenger::prepare_put(const region& target, std::size_t offset, buffer data) const {
  return remote_access(communicator_, op::put, target, offset,
                       [&](request_state& state) { messenger_access::lend(state, source_data{std::move(data)}); });
}

request_state* messenger::prepare_get(const region& source, std::size_t offset, target_data into,
                                      const atomic_update& update) const {
  return remote_access(communicator_, op::get, source, offset, [&](request_state& state) {
    messenger_access::lend(state, std::move(into));
    state.extra->update = update;
  });
}

operation<done> messenger::flush(int peer) const {
  return operation<done>{tagged(*this, op::flush, peer, 0)};
}

void messenger::fence(int peer) const {
  auto* state = tagged(*this, op::fence, peer, 0);
  operation<done> barrier{state};
  state->result.outcome.check();
  std::move(barrier).start();
}

const settings& messenger::config() const {
  return messenger_access::communicator_of(*this).home->config();
}

}  // namespace comm
