// Debian's CAF is not built for ThreadSanitizer, which so misses the ordering that CAF's atomics give, and would take
// every message between threads for a race. These wrappers stand before the library's functions and declare just that
// ordering: a message is written before it is handled, an actor's making and its turns follow each other, and an object
// is used before its last holder frees it.
#include <dlfcn.h>

#include <caf/blocking_actor.hpp>
#include <caf/scheduled_actor.hpp>

extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);

/// CAF's own scheduler passes the nodes of its queue, and its word to stop, between threads by atomics, wholly inside
/// CAF, and its logger guards its map of threads with a spinlock. libcomm samples the length of a mailbox without a
/// lock, and allows for a stale answer.
extern "C" const char* __tsan_default_suppressions() {
  return "race:comm::detail::compat::mailbox_of\n"
         "race:std::_Hashtable<std::thread::id, std::pair<std::thread::id const, unsigned long>\n"
         "race:caf::detail::double_ended_queue\n"
         "race:caf::scheduler::coordinator<*>::enqueue\n"
         "race:caf::scheduler::coordinator<*>::stop\n"
         "race:caf::scheduler::worker<*>::exec_later\n";
}

namespace {

template <class Result, class... Args>
Result call_library(const char* symbol, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(::dlsym(RTLD_NEXT, symbol))(std::forward<Args>(args)...);
}

/// What is still in the mailbox at the end is freed unhandled. Any address of the actor's own will do to order that.
void* leftovers_of(caf::abstract_actor* receiver) {
  return reinterpret_cast<char*>(receiver->ctrl()) + 1;
}

void enqueue_in_library(const char* symbol, caf::abstract_actor* receiver, caf::mailbox_element_ptr element,
                        caf::execution_unit* waker) {
  __tsan_release(element.get());
  __tsan_release(leftovers_of(receiver));
  call_library<void>(symbol, receiver, std::move(element), waker);
}

}  // namespace

namespace caf {

void scheduled_actor::enqueue(mailbox_element_ptr ptr, execution_unit* eu) {
  // libcomm's own `resume` takes mail by the atomic that the mailbox begins with, and that half is seen.
  __tsan_release(&mailbox());
  enqueue_in_library(
      "_ZN3caf15scheduled_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_6detail8disposerEEPNS_14execution_unitE",
      this, std::move(ptr), eu);
}

void scheduled_actor::launch(execution_unit* eu, bool lazy, bool hide) {
  __tsan_release(this);
  call_library<void>("_ZN3caf15scheduled_actor6launchEPNS_14execution_unitEbb", this, eu, lazy, hide);
}

void blocking_actor::enqueue(mailbox_element_ptr ptr, execution_unit* eu) {
  enqueue_in_library(
      "_ZN3caf14blocking_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_6detail8disposerEEPNS_14execution_unitE",
      this, std::move(ptr), eu);
}

intrusive::task_result blocking_actor::mailbox_visitor::operator()(mailbox_element& x) {
  __tsan_acquire(&x);
  return call_library<intrusive::task_result>("_ZN3caf14blocking_actor15mailbox_visitorclERNS_15mailbox_elementE", this,
                                              &x);
}

scheduled_actor::activation_result scheduled_actor::reactivate(mailbox_element& x) {
  __tsan_acquire(&x);
  const auto result =
      call_library<activation_result>("_ZN3caf15scheduled_actor10reactivateERNS_15mailbox_elementE", this, &x);
  __tsan_release(this);
  return result;
}

bool scheduled_actor::activate(execution_unit* ctx) {
  __tsan_acquire(this);
  const bool alive = call_library<bool>("_ZN3caf15scheduled_actor8activateEPNS_14execution_unitE", this, ctx);
  __tsan_release(this);
  return alive;
}

bool scheduled_actor::cleanup(error&& fail_state, execution_unit* host) {
  __tsan_acquire(leftovers_of(this));
  return call_library<bool>("_ZN3caf15scheduled_actor7cleanupEONS_5errorEPNS_14execution_unitE", this, &fail_state,
                            host);
}

// Counting needs no wrapper: the same atomics, compiled here, are seen.

void intrusive_ptr_release(actor_control_block* x) {
  if (--x->strong_refs != 0) return;
  x->data_dtor(x->get());
  intrusive_ptr_release_weak(x);
}

void intrusive_ptr_release_weak(actor_control_block* x) {
  if (--x->weak_refs == 0) x->block_dtor(x);
}

void ref_counted::deref() const noexcept {
  if (--rc_ == 0) request_deletion(true);
}

}  // namespace caf
