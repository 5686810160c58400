// Two threads post to a loop that goes to sleep whenever it finds nothing. The loop takes both actions.

#define POSTED_STORE order[0] // actors/runtime/loop.cpp: has_posted_.store(true
#define ARMED_TAKE   order[1] // actors/runtime/loop.cpp: armed_.exchange(false
#define ARMED_STORE  order[2] // actors/runtime/loop.cpp: armed_.store(true
#define POSTED_LOAD  order[3] // actors/runtime/loop.cpp: !has_posted_.load(

#define ARMED 0
#define HAS_POSTED 1

#define THREADS 3
#define PLACES 2
#define HISTORY 16
#include "memory.pml"

bool is_locked, bell;
// Once, the loop wakes for a descriptor or a timer.
bool may_stir = true;
byte queued;

inline lock() { atomic { !is_locked -> is_locked = true; pass_through(MUTEX) } }
inline unlock() { atomic { pass_through(MUTEX); is_locked = false } }

proctype poster(byte me) {
  byte was_armed;
  lock();
  queued++;
  store(HAS_POSTED, 1, POSTED_STORE);
  exchange(ARMED, 0, ARMED_TAKE, was_armed);
  bell = bell || was_armed;
  unlock()
}

proctype owner(byte me) {
  byte taken, seen;
  do
  :: taken == THREADS - 1 -> break
  :: else ->
    if
    :: bell -> store(ARMED, 0, RELAXED); bell = false  // a look at the descriptors silences it
    :: skip
    fi;
    load(HAS_POSTED, RELAXED, seen);
    if
    :: seen ->
      lock();
      store(HAS_POSTED, 0, RELAXED);
      atomic { taken = taken + queued; queued = 0 }
      unlock()
    :: else ->
      store(ARMED, 1, ARMED_STORE);
      load(HAS_POSTED, POSTED_LOAD, seen);
      if
      :: seen -> store(ARMED, 0, RELAXED)
      :: !seen && bell -> store(ARMED, 0, RELAXED); bell = false
      :: atomic { !seen && may_stir -> may_stir = false }; store(ARMED, 0, RELAXED)
      fi
    fi
  od
}

init {
  read_orders();
  atomic { run owner(0); run poster(1); run poster(2) }
}
