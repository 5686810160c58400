// One thread sets a flag of the application's and calls worker::signal. Another calls worker::wait until it sees the
// flag, and does not sleep for ever.

#define SIGNAL_STORE order[0] // actors/runtime/loop.cpp: signalled_.store(true
#define ARM_TAKE     order[1] // actors/runtime/loop.cpp: !signalled_.exchange(false
#define WAKE_TAKE    order[2] // actors/runtime/loop.hpp: { signalled_.exchange(false

#define FLAG 0
#define SIGNALLED 1

#define THREADS 2
#define PLACES 2
#define HISTORY 12
#include "memory.pml"

// An eventfd, which the kernel locks.
bool bell;
bool may_stir = true;

proctype signaller(byte me) {
  store(FLAG, 1, RELAXED);
  store(SIGNALLED, 1, SIGNAL_STORE);
  atomic { pass_through(KERNEL); bell = true }
}

proctype waiter(byte me) {
  byte seen;
  do
  :: load(FLAG, RELAXED, seen);
    if :: seen -> break :: else fi;
    atomic { pass_through(KERNEL); bell = false }
    exchange(SIGNALLED, 0, ARM_TAKE, seen);
    if
    :: seen
    :: else ->
      if
      :: bell -> pass_through(KERNEL)
      :: atomic { may_stir -> may_stir = false }
      fi;
      exchange(SIGNALLED, 0, WAKE_TAKE, seen)
    fi
  od
}

init {
  read_orders();
  atomic { run waiter(0); run signaller(1) }
}
