// The sleep of both ends of a shm ring: the reader's for a frame, and the writer's for room. Nobody sleeps for ever,
// which spin would report as an invalid end state. It holds by the fences, and within a burst by the reader's second look,
// so all else is relaxed here.

#define WAKER_FENCE  order[0] // transports/shm/ring.hpp: after bool take_flag(
#define READER_FENCE order[1] // transports/shm/ring.hpp: after reader_sleeps.store(1
#define WRITER_FENCE order[2] // transports/shm/ring.hpp: after writer_sleeps.store(1

#define FRAMES 3
#define SLOTS 2

#define WORD(n) ((n) % SLOTS)
#define CONSUMED 2
#define READER_SLEEPS 3
#define WRITER_SLEEPS 4
#define IN_BURST 5

#define THREADS 2
#define PLACES 6
#define HISTORY 10
#include "memory.pml"

// A message on the control socket. It is given no ordering of its own.
bool readers_bell, writers_bell;
// Once, a sleeper wakes for some other reason.
bool may_stir = true;

inline wake(flag, bell) {
  fence(WAKER_FENCE);
  load(flag, RELAXED, seen);
  if
  :: seen -> exchange(flag, 0, RELAXED, seen); atomic { bell = bell || seen; seen = 0 }
  :: else
  fi
}

inline sleep(bell) {
  if
  :: atomic { bell -> bell = false }
  :: atomic { may_stir -> may_stir = false }
  fi
}

// At the driver's next poll, which may never come.
inline end_burst() {
  if
  :: in_burst ->
    in_burst = false;
    store(IN_BURST, 0, RELAXED);
    if :: has_skipped_fence -> has_skipped_fence = false; wake(READER_SLEEPS, readers_bell) :: else fi
  :: else
  fi
}

// The delay before the reader's second look, after which each side sees what the other had stored.
inline let_time_pass() {
  d_step { c_code { join(SEEN(0), SEEN(1)); join(SEEN(1), SEEN(0)); forget(); } }
}

#define FITS (written - consumed < SLOTS)

proctype writer(byte me) {
  byte written, consumed, seen;
  bool in_burst, has_skipped_fence;
  do
  :: written == FRAMES -> break
  :: written < FRAMES && FITS ->
    store(WORD(written), written + 1, RELAXED);
    written++;
    if
    :: in_burst ->
      has_skipped_fence = true;
      load(READER_SLEEPS, RELAXED, seen);
      if :: seen -> wake(READER_SLEEPS, readers_bell) :: else fi
    :: !in_burst -> in_burst = true; store(IN_BURST, 1, RELAXED); wake(READER_SLEEPS, readers_bell)
    fi;
    if :: end_burst() :: skip fi
  :: else ->
    load(CONSUMED, RELAXED, consumed);
    if
    :: FITS
    :: else ->
      end_burst();
      store(WRITER_SLEEPS, 1, RELAXED);
      fence(WRITER_FENCE);
      load(CONSUMED, RELAXED, consumed);
      if :: FITS :: else -> sleep(writers_bell) fi
    fi
  od
}

proctype reader(byte me) {
  byte taken, published, seen;
  do
  :: taken == FRAMES -> break
  :: else ->
    load(WORD(taken), RELAXED, seen);
    if
    :: atomic { seen == taken + 1 -> taken++; seen = 0 }
      if
      :: taken - published < SLOTS  // not yet worth the cache line
      :: published = taken; store(CONSUMED, taken, RELAXED); wake(WRITER_SLEEPS, writers_bell)
      fi
    :: else ->
      store(READER_SLEEPS, 1, RELAXED);
      fence(READER_FENCE);
      load(IN_BURST, RELAXED, seen);
      if :: seen -> let_time_pass() :: else fi;
      load(WORD(taken), RELAXED, seen);
      if :: seen == taken + 1 :: else -> sleep(readers_bell) fi;
      store(READER_SLEEPS, 0, RELAXED)
    fi
  od
}

init {
  read_orders();
  atomic { run writer(0); run reader(1) }
}
