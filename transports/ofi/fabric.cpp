#include "transports/ofi/fabric.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail::ofi {
namespace {

constexpr std::size_t queue_size = 4096;
constexpr std::size_t longest_name = 256;

void check(int result, std::string_view action) {
  if (result != 0) check_descriptor_limit(fabric_failure(action, result)).check();
}

/// Owns what `open` writes to its argument.
template <class Object, class Open>
owned<Object> opened(std::string_view action, Open open) {
  Object* object = nullptr;
  check(open(&object), action);
  return owned<Object>{object};
}

}  // namespace

status fabric_failure(std::string_view action, std::int64_t number) {
  const int code = static_cast<int>(std::abs(number));
  if (code == FI_EMFILE) return system_failure(action, EMFILE);
  const std::string text = "cannot " + std::string{action} + ": " + ::fi_strerror(code);
  if (code == FI_ENOMEM) return {errc::exhausted, text + " (ulimit -l limits the memory that a NIC may use)"};
  return {errc::system, text};
}

status check_descriptor_limit(const status& failure) {
  std::array<descriptor, 8> probes;
  for (auto& each : probes)
    if (!(each = reserve_descriptor())) return system_failure("use the fabric");
  return failure;
}

fabric::fabric(const driver_context& context) : info_{choose_device(context)} {
  fabric_ =
      opened<fid_fabric>("open the fabric", [&](auto out) { return ::fi_fabric(info_->fabric_attr, out, nullptr); });
  domain_ = opened<fid_domain>("open the fabric device",
                               [&](auto out) { return ::fi_domain(fabric_.get(), info_.get(), out, nullptr); });
  open_queue();
  fi_av_attr table{.type = info_->domain_attr->av_type};
  addresses_ = opened<fid_av>("open an address vector",
                              [&](auto out) { return ::fi_av_open(domain_.get(), &table, out, nullptr); });
  for (auto& each : endpoints_) each = open_endpoint();
}

void fabric::open_queue() {
  fi_cq_attr attributes{.size = queue_size, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  fid_cq* queue = nullptr;
  if (::fi_cq_open(domain_.get(), &attributes, &queue, nullptr) == 0) {
    queue_.reset(queue);
    if (::fi_control(&queue->fid, FI_GETWAIT, &wait_fd_) != 0) wait_fd_ = -1;
    return;
  }
  attributes.wait_obj = FI_WAIT_NONE;
  queue_ = opened<fid_cq>("open a completion queue",
                          [&](auto out) { return ::fi_cq_open(domain_.get(), &attributes, out, nullptr); });
}

owned<fid_ep> fabric::open_endpoint() {
  auto made = opened<fid_ep>("open a fabric endpoint",
                             [&](auto out) { return ::fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
  check(::fi_ep_bind(made.get(), &addresses_->fid, 0), "bind the address vector");
  check(::fi_ep_bind(made.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind the completion queue");
  check(::fi_enable(made.get()), "enable a fabric endpoint");
  return made;
}

void fabric::stop() noexcept {
  // A region that is bound to an endpoint keeps it from closing. Any other must outlast the receives posted in it.
  if (needs(FI_MR_ENDPOINT)) registrations_.clear();
  endpoints_ = {};
  registrations_.clear();
}

bytes fabric::name(lane which) const {
  bytes result(longest_name);
  std::size_t size = result.size();
  check(::fi_getname(&endpoint(which)->fid, result.data(), &size), "read the fabric address");
  result.resize(size);
  return result;
}

destination fabric::add_peer(lane which, bytes_view peer_name) {
  // The provider reads as many bytes as its format implies, or up to a zero.
  if (peer_name.size() > longest_name) return {};
  if (info_->addr_format != FI_ADDR_STR && peer_name.size() != name(which).size()) return {};
  const std::string key = text_of(peer_name);
  if (const auto known = destinations_.find(key); known != destinations_.end()) return known->second.lock();
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  if (::fi_av_insert(addresses_.get(), key.c_str(), 1, &address, 0, nullptr) != 1) return {};
  destination added{new fi_addr_t{address}, [this, key](fi_addr_t* entry) {
                      const std::unique_ptr<fi_addr_t> last{entry};
                      ::fi_av_remove(addresses_.get(), entry, 1, 0);
                      destinations_.erase(key);
                    }};
  destinations_[key] = added;
  return added;
}

int fabric::register_memory(std::span<std::byte> memory, std::uint64_t access, lane which, registration& result) {
  // Where the key is ours to choose it is random, since nothing else protects the memory.
  const std::size_t key_bits = 8 * std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
  fid_mr* region = nullptr;
  int outcome = -FI_ENOKEY;
  for (int tries = 0; tries < 8 && outcome == -FI_ENOKEY; ++tries) {
    const std::uint64_t key = needs(FI_MR_PROV_KEY) ? 0 : random_value<std::uint64_t>() >> (64 - key_bits);
    outcome = ::fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, 0, &region, nullptr);
  }
  if (outcome != 0) return outcome;
  result.region.reset(region);
  if (needs(FI_MR_ENDPOINT)) {
    outcome = ::fi_mr_bind(region, &endpoint(which)->fid, 0);
    if (outcome == 0) outcome = ::fi_mr_enable(region);
    if (outcome != 0) return outcome;
  }
  result.local = ::fi_mr_desc(region);
  result.remote = {needs(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0, ::fi_mr_key(region)};
  return 0;
}

block fabric::allocate(std::size_t size, std::uint64_t access, lane which) {
  // calloc leaves pages untouched until they are used.
  const auto& storage = memory_.emplace_back(static_cast<std::byte*>(std::calloc(size, 1)), &std::free);
  if (!storage) throw std::bad_alloc{};
  const std::span memory{storage.get(), size};
  if (!needs(FI_MR_LOCAL) && (access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) == 0) return {memory};
  registration made;
  if (const int outcome = register_memory(memory, access, which, made); outcome != 0) {
    made = {};
    memory_.pop_back();
    check(outcome, "register memory with the fabric");
  }
  const registration& kept = registrations_.emplace_back(std::move(made));
  return {memory, kept.local, kept.remote};
}

std::span<queue_entry> fabric::read(std::span<queue_entry> room) {
  std::array<fi_cq_msg_entry, 16> entries;
  const auto result = ::fi_cq_read(queue_.get(), entries.data(), std::min(entries.size(), room.size()));
  if (result == -FI_EAVAIL) {
    fi_cq_err_entry failed{};
    if (::fi_cq_readerr(queue_.get(), &failed, 0) != 1) return {};
    room.front() = {failed.op_context, 0, failed.err == 0 ? FI_EOTHER : std::abs(failed.err)};
    return room.first(1);
  }
  const auto count = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  for (std::size_t i = 0; i < count; ++i) room[i] = {entries[i].op_context, entries[i].len};
  return room.first(count);
}

bool fabric::try_arm() {
  fid* queue = &queue_->fid;
  armed_ = wait_fd_ >= 0 && ::fi_trywait(fabric_.get(), &queue, 1) == 0;
  return armed_;
}

}  // namespace comm::detail::ofi
