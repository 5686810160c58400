#include "transports/ofi/registration_cache.hpp"

#include <rdma/fi_errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>

namespace comm::detail::ofi {
namespace {

constexpr std::size_t most_entries = 1024;
constexpr std::size_t most_bytes = std::size_t{4} << 30;

/// The provider pins memory too, for each new connection.
std::size_t share_of_lockable_memory() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return std::min<rlim_t>(limit.rlim_cur / 4, most_bytes);
}

std::span<std::byte> pages_of(std::span<std::byte> memory) {
  static const auto page = static_cast<std::size_t>(::getpagesize());
  const std::size_t before = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
  return {memory.data() - before, (before + memory.size() + page - 1) / page * page};
}

bool contains(std::span<std::byte> outer, std::span<std::byte> inner) {
  return outer.data() <= inner.data() && inner.data() + inner.size() <= outer.data() + outer.size();
}

}  // namespace

registration_cache::registration_cache(fabric& owner, driver_host& host)
    // Registering costs next to nothing where it pins nothing.
    : fabric_{owner}, byte_limit_{owner.pins_pages() ? share_of_lockable_memory() : 0} {
  if (byte_limit_ != 0)
    stale_signal_ = {host, checked_descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")};
}

shared_registration registration_cache::acquire(std::span<std::byte> memory, std::uint64_t access,
                                                const fabric_endpoint& user) {
  COMM_ASSERT((access & FI_REMOTE_WRITE) == 0);
  const auto pages = pages_of(memory);
  if (pages.size() > byte_limit_) return acquire_uncached(memory, access, user);
  if (auto found = find(pages, access)) return found;
  // The watch comes first, so that it sees all that happens to the registered pages.
  auto watch = std::make_unique<mapping_watch>(pages, stale_signal_.get());
  auto made = acquire_uncached(pages, access, user);
  if (made && !watch->is_stale()) insert(access, {std::move(watch), made, ++uses_});
  return made;
}

shared_registration registration_cache::acquire_uncached(std::span<std::byte> memory, std::uint64_t access,
                                                         const fabric_endpoint& user) {
  auto made = std::make_shared<registration>();
  int outcome = fabric_.register_memory(memory, access, user.handle(), *made);
  if (outcome == -FI_ENOMEM && clear()) outcome = fabric_.register_memory(memory, access, user.handle(), *made);
  return outcome == 0 ? made : nullptr;
}

shared_registration registration_cache::find(std::span<std::byte> pages, std::uint64_t access) {
  auto at = entries_.upper_bound({access, pages.data()});
  if (at == entries_.begin() || (--at)->first.first != access) return nullptr;
  entry& candidate = at->second;
  if (!contains(candidate.registered->memory, pages)) return nullptr;
  if (!candidate.watch->is_current()) {
    erase(at);
    return nullptr;
  }
  candidate.last_use = ++uses_;
  return candidate.registered;
}

void registration_cache::insert(std::uint64_t access, entry added) {
  const auto pages = added.registered->memory;
  const entry_map::key_type key{access, pages.data()};
  for (auto at = entries_.lower_bound(key);
       at != entries_.end() && at->first.first == access && contains(pages, at->second.registered->memory);)
    at = erase(at);
  while (entries_.size() == most_entries || bytes_ + pages.size() > byte_limit_)
    erase(std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.last_use; }));
  if (entries_.emplace(key, std::move(added)).second) bytes_ += pages.size();
}

registration_cache::entry_map::iterator registration_cache::erase(entry_map::iterator which) {
  bytes_ -= which->second.registered->memory.size();
  return entries_.erase(which);
}

bool registration_cache::on_ready(int fd) {
  if (fd != stale_signal_.get()) return false;
  eventfd_t ignored = 0;
  ::eventfd_read(fd, &ignored);
  for (auto at = entries_.begin(); at != entries_.end();) at = at->second.watch->is_stale() ? erase(at) : std::next(at);
  return true;
}

bool registration_cache::clear() {
  entries_.clear();
  return std::exchange(bytes_, 0) != 0;
}

}  // namespace comm::detail::ofi
