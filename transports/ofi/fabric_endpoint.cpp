#include "transports/ofi/fabric_endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include <algorithm>

namespace comm::detail::ofi {
namespace {

constexpr std::size_t queue_size = 4096;

}  // namespace

fabric_endpoint::fabric_endpoint(fabric& owner, driver_host& host) : fabric_{owner}, host_{host} {
  open_queue();
  endpoint_ = opened<fid_ep>("open a fabric endpoint",
                             [&](auto out) { return ::fi_endpoint(owner.domain(), &owner.info(), out, nullptr); });
  check(::fi_ep_bind(handle(), &owner.addresses()->fid, 0), "bind the address vector");
  check(::fi_ep_bind(handle(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind the completion queue");
  const int enabled = ::fi_enable(handle());
  if (enabled == -FI_EINVAL && owner.provider().name == "verbs;ofi_rxm")
    throw error{errc::system, fabric_failure("enable a fabric endpoint", enabled).message() +
                                  " (a device with small queues, such as soft-RoCE, needs FI_UNIVERSE_SIZE=16)"};
  check(enabled, "enable a fabric endpoint");
  if (has_descriptor()) host_.watch(wait_fd_, EPOLLIN);
}

fabric_endpoint::~fabric_endpoint() {
  stop();
}

void fabric_endpoint::open_queue() {
  fi_cq_attr attributes{.size = queue_size, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  fid_cq* queue = nullptr;
  if (fabric_.provider().has_sound_descriptor && ::fi_cq_open(fabric_.domain(), &attributes, &queue, nullptr) == 0) {
    queue_.reset(queue);
    if (::fi_control(&queue->fid, FI_GETWAIT, &wait_fd_) != 0) wait_fd_ = -1;
    return;
  }
  attributes.wait_obj = FI_WAIT_NONE;
  queue_ = opened<fid_cq>("open a completion queue",
                          [&](auto out) { return ::fi_cq_open(fabric_.domain(), &attributes, out, nullptr); });
}

void fabric_endpoint::drop_descriptor() noexcept {
  if (has_descriptor()) host_.unwatch(std::exchange(wait_fd_, -1));
}

void fabric_endpoint::stop() noexcept {
  drop_descriptor();
  // A region that is not bound to the endpoint must outlast the operations in it.
  if (fabric_.binds_regions()) registrations_.clear();
  endpoint_.reset();
  registrations_.clear();
}

bytes fabric_endpoint::name() const {
  bytes result(longest_name);
  std::size_t size = result.size();
  check(::fi_getname(&endpoint_->fid, result.data(), &size), "read the fabric address");
  result.resize(size);
  return result;
}

void fabric_endpoint::unmapper::operator()(std::byte* start) const noexcept {
  ::munmap(start, size);
}

block fabric_endpoint::allocate(std::size_t size, std::uint64_t access) {
  // Not from the heap: to be safe across fork, verbs keeps whole pages from the child.
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc{};
  std::unique_ptr<std::byte, unmapper> storage{static_cast<std::byte*>(start), {size}};
  const std::span memory{storage.get(), size};
  if (fabric_.pins_pages()) ::madvise(start, size, MADV_DONTFORK);
  registration made;
  if (fabric_.registers_local_buffers() || (access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0)
    check(fabric_.register_memory(memory, access, handle(), made), "register memory with the fabric");
  memory_.push_back(std::move(storage));
  const registration& kept = registrations_.emplace_back(std::move(made));
  return {memory, kept.local, kept.remote};
}

std::span<const queue_entry> fabric_endpoint::read() {
  std::array<fi_cq_msg_entry, std::tuple_size_v<decltype(completions_)>> entries;
  const auto result = ::fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (result == -FI_EAVAIL) {
    fi_cq_err_entry failed{};
    if (::fi_cq_readerr(queue_.get(), &failed, 0) != 1) return {};
    completions_.front() = {failed.op_context, 0, failed.err == 0 ? FI_EOTHER : std::abs(failed.err)};
    return std::span{completions_}.first(1);
  }
  const auto count = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  for (std::size_t i = 0; i < count; ++i) completions_[i] = {entries[i].op_context, entries[i].len};
  return std::span{completions_}.first(count);
}

bool fabric_endpoint::try_arm() {
  if (!has_descriptor()) return true;
  fid* queue = &queue_->fid;
  const int outcome = ::fi_trywait(fabric_.handle(), &queue, 1);
  armed_ = outcome == 0;
  if (outcome != -FI_ENOSYS) return armed_;
  drop_descriptor();
  return true;
}

}  // namespace comm::detail::ofi
