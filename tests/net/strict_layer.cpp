#include "tests/net/strict_layer.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "libcomm/key.hpp"
#include "libcomm/os/descriptor.hpp"
#include "tests/net/pretended_providers.hpp"

namespace comm::test {
namespace {

/// libfabric's OFI_MR_NOCACHE.
constexpr std::uint64_t bypass_cache = std::uint64_t{1} << 60;

/// What the driver gets in place of the provider's region.
struct region {
  fid_mr handed{};
  fid_mr* real = nullptr;
  std::uintptr_t start = 0;
  std::size_t size = 0;
  std::uint64_t access = 0;
  const fid* endpoint = nullptr;
  bool enabled = false;
  bool is_cached = false;
};

/// A write that has completed, and has not landed.
struct late_write {
  const fid_ep* endpoint;
  std::byte* target;
  detail::bytes data;
};

/// The provider's own table, and the copy with some entries replaced.
template <class Table>
struct patch {
  Table real;
  Table patched;

  Table& apply(Table*& slot) {
    real = patched = *slot;
    slot = &patched;
    return patched;
  }
};

struct internals {
  patch<fi_ops_fabric> fabric;
  patch<fi_ops_domain> domain;
  patch<fi_ops_mr> memory;
  patch<fi_ops_msg> messages;
  patch<fi_ops_rma> rma;
  patch<fi_ops_cq> queue;
  std::map<const fid*, patch<fi_ops>> objects;
  /// Both ends of every transfer are in this process, so a target's regions are here too.
  std::list<region> regions;
  /// The endpoint and the region of each context that the provider has.
  std::map<void*, std::pair<const fid*, const void*>> outstanding;
  std::vector<late_write> late_writes;
  /// Of the fabric that was opened last.
  std::string provider_name;
  std::string fabric_name;
  std::vector<std::string> variables_at_start;
  unsigned operations = 0;
};

internals& state() {
  static internals only;
  return only;
}

const strict_rules& rules() {
  return strict_layer::instance().rules;
}

strict_findings& findings() {
  return strict_layer::instance().findings;
}

bool demands(int mode) {
  return (rules().mr_mode & mode) != 0;
}

bool is_verbs() {
  return state().provider_name == "verbs;ofi_rxm";
}

bool expect(bool condition, const char* violation) {
  if (!condition) findings().violations.emplace_back(violation);
  return condition;
}

bool covers(const region& r, std::uintptr_t start, std::size_t size, std::uint64_t access) {
  return r.enabled && start >= r.start && start + size <= r.start + r.size && (r.access & access) == access;
}

int close_object(fid* object) {
  expect(std::ranges::count(state().regions, object, &region::endpoint) == 0, "an endpoint closed before its regions");
  std::erase_if(state().outstanding, [&](const auto& item) { return item.second.first == object; });
  if (object->fclass == FI_CLASS_DOMAIN) state().regions.remove_if([](const region& r) { return r.real == nullptr; });
  auto entry = state().objects.extract(object);
  const int result = entry.mapped().real.close(object);
  if (expect(result == 0, "an object closed while in use")) --findings().open_objects;
  return result;
}

void track(fid& object) {
  state().objects[&object].apply(object.ops).close = close_object;
  ++findings().open_objects;
}

region& region_of(fid* handed) {
  return *static_cast<region*>(handed->context);
}

int close_region(fid* handed) {
  region& closing = region_of(handed);
  const auto is_in_it = [&](const auto& item) { return item.second.second == &closing; };
  expect(demands(FI_MR_ENDPOINT) || std::ranges::none_of(state().outstanding, is_in_it),
         "a region closed under an operation");
  const int result = ::fi_close(&std::exchange(closing.real, nullptr)->fid);
  if (!closing.is_cached) state().regions.remove_if([&](const region& r) { return &r == &closing; });
  --findings().open_objects;
  return result;
}

int bind_region(fid* handed, fid* endpoint, std::uint64_t /*flags*/) {
  expect(demands(FI_MR_ENDPOINT) && endpoint->fclass == FI_CLASS_EP, "a region bound without need");
  region_of(handed).endpoint = endpoint;
  return 0;
}

int control_region(fid* handed, int command, void* /*argument*/) {
  region& r = region_of(handed);
  if (!expect(command == FI_ENABLE && r.endpoint != nullptr, "a region enabled before it was bound")) return -FI_EINVAL;
  r.enabled = true;
  r.handed.key = ::fi_mr_key(r.real);
  return 0;
}

int register_region(fid* domain, const void* start, std::size_t size, std::uint64_t access, std::uint64_t offset,
                    std::uint64_t key, std::uint64_t flags, fid_mr** result, void* context) {
  static fi_ops table{.size = sizeof table, .close = close_region, .bind = bind_region, .control = control_region};
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const auto into_page = address % static_cast<std::size_t>(::getpagesize());
  expect(size != 0 &&
             ::msync(const_cast<char*>(static_cast<const char*>(start)) - into_page, into_page + size, MS_ASYNC) == 0,
         "a region that is empty or not allocated");
  const bool is_drivers_own = (access & FI_SEND) != 0 || access == (FI_READ | FI_WRITE);
  expect(!is_drivers_own || into_page == 0, "a lasting region that shares a page, which a forked child would lack");
  const bool is_cached = is_verbs() && (flags & bypass_cache) == 0;
  if (is_cached) access |= FI_REMOTE_READ | FI_REMOTE_WRITE;
  if (is_verbs()) flags &= ~bypass_cache;
  expect(flags == 0, "a flag that the provider does not know");
  if (rules().registration_limit != 0 && size >= rules().registration_limit) return -FI_ENOMEM;
  const std::size_t spare_bits = 64 - 8 * rules().key_size;
  if (demands(FI_MR_PROV_KEY)) key = detail::random_value<std::uint64_t>() >> spare_bits;
  expect(key << spare_bits >> spare_bits == key, "a key wider than mr_key_size");
  fid_mr* real = nullptr;
  if (const int failure = state().memory.real.reg(domain, start, size, access, offset, key, flags, &real, context))
    return failure;
  const bool enabled = !demands(FI_MR_ENDPOINT);
  region& made = state().regions.emplace_back(region{{}, real, address, size, access, nullptr, enabled, is_cached});
  made.handed = {{FI_CLASS_MR, &made, &table}, &made, enabled ? key : FI_KEY_NOTAVAIL};
  *result = &made.handed;
  ++findings().registrations;
  ++findings().open_objects;
  return 0;
}

/// Checks what all operations have in common, around the real call.
template <class Call>
ssize_t operate(fid_ep* endpoint, const iovec& local, void* descriptor, std::uint64_t access, void* context,
                Call call) {
  if (rules().refuses_every != 0 && ++state().operations % rules().refuses_every == 0) return -FI_EAGAIN;
  const auto fits = [&](const region& r) {
    return &r == descriptor && covers(r, reinterpret_cast<std::uintptr_t>(local.iov_base), local.iov_len, access) &&
           (!demands(FI_MR_ENDPOINT) || r.endpoint == &endpoint->fid);
  };
  expect(!demands(FI_MR_LOCAL) || std::ranges::any_of(state().regions, fits), "a local buffer without its descriptor");
  expect(context != nullptr && !state().outstanding.contains(context), "a context that is missing or in use");
  if (rules().uses_context) std::memset(context, 0xa5, sizeof(fi_context2));
  const ssize_t result = call();
  if (result == 0) state().outstanding[context] = {&endpoint->fid, descriptor};
  return result;
}

ssize_t send(fid_ep* endpoint, const void* start, std::size_t size, void* descriptor, fi_addr_t to, void* context) {
  if (rules().send_error != 0) return rules().send_error;
  if (state().fabric_name == "efa-direct" && size > 8192) return -FI_EMSGSIZE;
  const iovec local{const_cast<void*>(start), size};
  return operate(endpoint, local, descriptor, FI_SEND, context, [&] {
    std::span message{static_cast<std::byte*>(local.iov_base), size};
    if (rules().on_message) rules().on_message(message);
    return state().messages.real.send(endpoint, message.data(), message.size(), nullptr, to, context);
  });
}

ssize_t receive(fid_ep* endpoint, void* start, std::size_t size, void* descriptor, fi_addr_t from, void* context) {
  return operate(endpoint, {start, size}, descriptor, FI_RECV, context,
                 [&] { return state().messages.real.recv(endpoint, start, size, nullptr, from, context); });
}

/// Keeps the data back, and has a read into nowhere make the completion.
ssize_t write_late(fid_ep* endpoint, fi_msg_rma message, std::uintptr_t target) {
  static detail::bytes nowhere(std::size_t{1} << 20);
  const std::span data{static_cast<const std::byte*>(message.msg_iov->iov_base), message.msg_iov->iov_len};
  const iovec into{nowhere.data(), std::min(data.size(), nowhere.size())};
  message.msg_iov = &into;
  const ssize_t result = state().rma.real.readmsg(endpoint, &message, FI_COMPLETION);
  if (result == 0)
    state().late_writes.push_back({endpoint, reinterpret_cast<std::byte*>(target), {data.begin(), data.end()}});
  return result;
}

void land_writes(const fid_ep* endpoint) {
  std::erase_if(state().late_writes, [&](const late_write& each) {
    if (each.endpoint == endpoint) std::ranges::copy(each.data, each.target);
    return each.endpoint == endpoint;
  });
}

template <bool Writes>
ssize_t access_remote(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  if (rules().rma_error != 0) return rules().rma_error;
  fi_rma_iov remote = *message->rma_iov;
  const auto target = std::ranges::find(state().regions, remote.key, [](const region& r) { return r.handed.key; });
  if (!expect(target != state().regions.end(), "an unknown key")) return -FI_EKEYREJECTED;
  if (demands(FI_MR_VIRT_ADDR)) remote.addr -= target->start;
  expect(remote.addr <= target->size &&
             covers(*target, target->start + remote.addr, remote.len, Writes ? FI_REMOTE_WRITE : FI_REMOTE_READ),
         "an access outside its region or its rights");
  expect(!Writes || (flags & FI_DELIVERY_COMPLETE) != 0, "a write that may complete before it has landed");
  fi_msg_rma translated = *message;
  translated.desc = nullptr;
  translated.rma_iov = &remote;
  return operate(endpoint, *message->msg_iov, *message->desc, Writes ? FI_WRITE : FI_READ, message->context, [&] {
    const ssize_t result = !Writes      ? state().rma.real.readmsg(endpoint, &translated, flags)
                           : is_verbs() ? write_late(endpoint, translated, target->start + remote.addr)
                                        : state().rma.real.writemsg(endpoint, &translated, flags);
    if (result != 0) return result;
    if (!Writes) land_writes(endpoint);
    findings().rma_buffers.emplace_back(static_cast<const std::byte*>(message->msg_iov->iov_base), remote.len);
    return result;
  });
}

ssize_t read_queue(fid_cq* queue, void* room, std::size_t count) {
  const ssize_t result = state().queue.real.read(queue, room, count);
  const std::span entries{static_cast<fi_cq_msg_entry*>(room), static_cast<std::size_t>(std::max<ssize_t>(result, 0))};
  for (const auto& entry : entries) state().outstanding.erase(entry.op_context);
  if (rules().reorders) std::ranges::reverse(entries);
  return result;
}

ssize_t read_failure(fid_cq* queue, fi_cq_err_entry* entry, std::uint64_t flags) {
  const ssize_t result = state().queue.real.readerr(queue, entry, flags);
  if (result == 1) state().outstanding.erase(entry->op_context);
  return result;
}

int give_silent_descriptor(fid* /*queue*/, int /*command*/, void* result) {
  static const detail::descriptor silent{::eventfd(0, EFD_CLOEXEC)};
  *static_cast<int*>(result) = silent.get();
  return 0;
}

int try_waiting(fid_fabric* fabric, fid** objects, int count) {
  return rules().has_trywait ? state().fabric.real.trywait(fabric, objects, count) : -FI_ENOSYS;
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** result, void* context) {
  if (!rules().has_wait_fd && attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  if (const int failure = state().domain.real.cq_open(domain, attributes, result, context)) return failure;
  auto& table = state().queue.apply((*result)->ops);
  table.read = read_queue;
  table.readerr = read_failure;
  track((*result)->fid);
  if (state().provider_name == "psm3") (*result)->fid.ops->control = give_silent_descriptor;
  return 0;
}

/// A copy for the provider, which must not see what the layer has added.
struct plain_info : fi_info {
  explicit plain_info(const fi_info& info) : fi_info{info}, domain{*info.domain_attr}, fabric{*info.fabric_attr} {
    domain.mr_mode = 0;
    domain_attr = &domain;
    fabric_attr = &fabric;
    nic = nullptr;
  }

  fi_domain_attr domain;
  fi_fabric_attr fabric;
};

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** result, void* context) {
  plain_info plain{*info};
  plain.fabric = undisguised(plain.fabric);
  if (const int failure = state().domain.real.endpoint(domain, &plain, result, context)) return failure;
  // The calls that are not checked are taken away, so that the driver cannot go round the layer.
  state().messages.apply((*result)->msg) = {.size = sizeof(fi_ops_msg), .recv = receive, .send = send};
  state().rma.apply((*result)->rma) = {
      .size = sizeof(fi_ops_rma), .readmsg = access_remote<false>, .writemsg = access_remote<true>};
  ++findings().endpoints_opened;
  track((*result)->fid);
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** result, void* context) {
  plain_info plain{*info};
  plain.fabric = undisguised(plain.fabric);
  if (const int failure = state().fabric.real.domain(fabric, &plain, result, context)) return failure;
  auto& table = state().domain.apply((*result)->ops);
  table.cq_open = open_queue;
  table.endpoint = open_endpoint;
  state().memory.apply((*result)->mr) = {.size = sizeof(fi_ops_mr), .reg = register_region};
  track((*result)->fid);
  return 0;
}

}  // namespace

strict_layer& strict_layer::instance() {
  static strict_layer only;
  return only;
}

std::size_t strict_layer::keys_for(const void* place, std::uint64_t rights) {
  const auto reaches = [&](const region& r) { return covers(r, reinterpret_cast<std::uintptr_t>(place), 1, rights); };
  return static_cast<std::size_t>(std::ranges::count_if(state().regions, reaches));
}

std::string strict_layer::variable_at_start(const std::string& name) {
  for (const std::string& each : state().variables_at_start)
    if (each.starts_with(name + "=")) return each.substr(name.size() + 1);
  return {};
}

extern "C" {

decltype(::fi_version) __real_fi_version;
decltype(::fi_getinfo) __real_fi_getinfo;
decltype(::fi_fabric) __real_fi_fabric;

std::uint32_t __wrap_fi_version() {
  return rules().version != 0 ? rules().version : std::max<std::uint32_t>(__real_fi_version(), FI_VERSION(1, 18));
}

int __wrap_fi_getinfo(std::uint32_t version, const char* host, const char* service, std::uint64_t flags,
                      const fi_info* hints, fi_info** result) {
  if (state().variables_at_start.empty())
    for (char** each = environ; *each != nullptr; ++each) state().variables_at_start.emplace_back(*each);
  findings().version_asked_for = version;
  if (version > __wrap_fi_version()) return -FI_ENOSYS;
  const bool offers_modes = (hints->domain_attr->mr_mode & rules().mr_mode) == rules().mr_mode;
  if (!offers_modes || (rules().uses_context && (hints->mode & FI_CONTEXT2) == 0)) return -FI_ENODATA;
  plain_info plain{*hints};
  std::string real_provider = "tcp;ofi_rxm";
  if (!rules().providers.empty()) plain.fabric.prov_name = real_provider.data();
  if (const int failure = __real_fi_getinfo(version, host, service, flags, &plain, result)) return failure;
  if (!rules().providers.empty()) *result = pretended_list(*result, hints->fabric_attr->prov_name);
  for (fi_info* info = *result; info != nullptr; info = info->next) {
    info->domain_attr->mr_mode = rules().mr_mode;
    info->domain_attr->mr_key_size = rules().key_size;
  }
  return *result != nullptr ? 0 : -FI_ENODATA;
}

int __wrap_fi_fabric(fi_fabric_attr* attributes, fid_fabric** result, void* context) {
  state().provider_name = attributes->prov_name;
  state().fabric_name = attributes->name;
  fi_fabric_attr plain = undisguised(*attributes);
  if (const int failure = __real_fi_fabric(&plain, result, context)) return failure;
  auto& table = state().fabric.apply((*result)->ops);
  table.domain = open_domain;
  table.trywait = try_waiting;
  track((*result)->fid);
  return 0;
}
}

}  // namespace comm::test
