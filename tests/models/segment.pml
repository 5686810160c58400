// The sleep of ranks that wait for a round of a team's segment. Each wakes only its neighbours in a chain. Nobody sleeps
// for ever, which spin would report as an invalid end state. It holds by the fences alone, so all else is relaxed here.

#define WAKER_FENCE   order[0] // libcomm/collective/team_segment.cpp: after ::order_posts_before_flags(
#define SLEEPER_FENCE order[1] // libcomm/collective/team_segment.cpp: after sleep_flags()[rank_].store(1

#define THREADS 3
#define POST(rank) (rank)
#define SLEEPS(rank) (THREADS + (rank))
#define PLACES 6
#define HISTORY 6
#include "memory.pml"

// A notice. It is given no ordering of its own, so a rank that it wakes may have to go round again.
bool bell[THREADS];

inline look() {
  load(POST((me + 1) % THREADS), RELAXED, first);
  load(POST((me + 2) % THREADS), RELAXED, second)
}

inline rouse(rank) {
  load(SLEEPS(rank), RELAXED, first);
  if
  :: first -> exchange(SLEEPS(rank), 0, RELAXED, first); bell[rank] = bell[rank] || first
  :: else
  fi
}

proctype member(byte me) {
  byte first, second;
  store(POST(me), 1, RELAXED);
  look();
  do
  :: first && second -> break
  :: else ->
    store(SLEEPS(me), 1, RELAXED);
    fence(SLEEPER_FENCE);
    look();
    if :: first && second :: else -> atomic { bell[me] -> bell[me] = false } fi
  od;
  fence(WAKER_FENCE);
  if :: me > 0 -> rouse(me - 1) :: else fi;
  if :: me < THREADS - 1 -> rouse(me + 1) :: else fi
}

init {
  read_orders();
  atomic { run member(0); run member(1); run member(2) }
}
