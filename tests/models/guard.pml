// The guard word of the cma driver, whose data the kernel reads and writes with no ordering. A get that succeeds has
// seen none of the owner's later changes, and no put touches memory that the owner has reclaimed.

#define WITHDRAW_FENCE order[0] // transports/cma/registrar.cpp: after guard_of(key)->store(0
#define READ_FENCE     order[1] // transports/cma/cma.cpp: after if constexpr (loads_stay_in_order)
#define ANNOUNCE_FENCE order[2] // transports/cma/cma.cpp: after writing.store(target.number
#define LEAVE_STORE    order[3] // transports/cma/cma.cpp: writing.store(0
#define RECLAIM_FENCE  order[4] // transports/cma/registrar.cpp: after peek(at, at.status_block, seen)

#define PIECES 2

#define WITHDRAWN 0
#define OFFERED_DATA 1
#define WRITING 2
#define LENT_DATA 3

#define THREADS 2
#define PLACES 4
#define HISTORY 6
#include "memory.pml"

proctype owner(byte me) {
  byte is_writing;
  store(WITHDRAWN, 1, RELAXED);
  fence(WITHDRAW_FENCE);
  store(OFFERED_DATA, 1, RELAXED);
  load(WRITING, RELAXED, is_writing);
  fence(RECLAIM_FENCE);
  if :: is_writing :: else -> touch(LENT_DATA) fi
}

proctype getter(byte me) {
  byte has_changed, is_withdrawn;
  load(OFFERED_DATA, RELAXED, has_changed);
  fence(READ_FENCE);
  load(WITHDRAWN, RELAXED, is_withdrawn);
  assert(is_withdrawn || !has_changed)
}

proctype putter(byte me) {
  byte piece, is_withdrawn;
  for (piece : 1 .. PIECES) {
    store(WRITING, 1, RELAXED);
    fence(ANNOUNCE_FENCE);
    load(WITHDRAWN, RELAXED, is_withdrawn);
    if :: is_withdrawn :: else -> touch(LENT_DATA) fi;
    store(WRITING, 0, LEAVE_STORE)
  }
}

init {
  read_orders();
  atomic { run owner(0); if :: run getter(1) :: run putter(1) fi }
}
