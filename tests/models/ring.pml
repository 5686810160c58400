// One shm ring with two slots and a data area for two large frames. Its narrow window has one of each. No place is read
// while it is written or its page is freed.

#define FILLED_STORE order[0] // transports/shm/ring.hpp: next.word.store(
#define FILLED_LOAD  order[1] // transports/shm/ring.hpp: next_word().load(
#define SLOTS_STORE  order[2] // transports/shm/ring.hpp: slots_consumed.store(
#define SLOTS_LOAD   order[3] // transports/shm/ring.hpp: slots_consumed.load(
#define DATA_STORE   order[4] // transports/shm/ring.hpp: data_consumed.store(
#define DATA_LOAD    order[5] // transports/shm/ring.hpp: data_consumed.load(

#define FRAMES 4
#define SLOTS 2

#define WORD(n) ((n) % SLOTS)
#define IN_SLOT(n) (SLOTS + (n) % SLOTS)
#define DATA(n) (2 * SLOTS + (n) % SLOTS)
#define SLOTS_CONSUMED 6
#define DATA_CONSUMED 7

#define STAMP(n) ((n) | 1)
// ring::pass_slot and ring::place
#define NEXT_SLOT(n, is_narrow) (is_narrow -> ((n) | 1) + 1 : (n) + 1)
#define PLACE(n, is_narrow) (is_narrow -> (n) + (n) % SLOTS : (n))

#define THREADS 2
#define PLACES 8
#define HISTORY 6
#include "memory.pml"

inline load_consumed() {
  load(SLOTS_CONSUMED, SLOTS_LOAD, slots_consumed);
  load(DATA_CONSUMED, DATA_LOAD, data_consumed)
}

proctype writer(byte me) {
  byte frames, written, data_written, slots_consumed, data_consumed, target;
  bool is_large, is_narrow = true, may_shrink = true;
  for (frames : 1 .. FRAMES) {
    if
    :: is_narrow -> is_narrow = false
    :: !is_narrow && may_shrink ->
      load_consumed();
      if
      :: slots_consumed == written && data_consumed == data_written ->
        touch(IN_SLOT(1));
        touch(DATA(1));
        store(WORD(1), 0, RELAXED);
        atomic { is_narrow = true; may_shrink = false }
      :: else
      fi
    :: skip
    fi;
    if :: is_large = true :: is_large = false fi;
    do
    :: written - slots_consumed < SLOTS &&
       (!is_large || PLACE(data_written, is_narrow) + 1 - data_consumed <= SLOTS || data_written == data_consumed) -> break
    :: else -> load_consumed()
    od;
    target = (is_large -> DATA(PLACE(data_written, is_narrow)) : IN_SLOT(written));
    touch(target);
    store(WORD(written), 4 * STAMP(written) + 2 * is_narrow + is_large, FILLED_STORE);
    atomic {
      written = NEXT_SLOT(written, is_narrow);
      data_written = (is_large -> PLACE(data_written, is_narrow) + 1 : data_written);
      is_large = false;
      target = 0
    }
  }
}

#define IS_LARGE (word % 2)
#define IS_NARROW (word / 2 % 2)

proctype reader(byte me) {
  byte frames, taken, data_taken, word, target;
  do
  :: frames == FRAMES -> break
  :: else ->
    load(WORD(taken), FILLED_LOAD, word);
    if
    :: word / 4 == STAMP(taken) ->
      target = (IS_LARGE -> DATA(PLACE(data_taken, IS_NARROW)) : IN_SLOT(taken));
      touch(target);
      atomic {
        frames++;
        taken = NEXT_SLOT(taken, IS_NARROW);
        data_taken = (IS_LARGE -> PLACE(data_taken, IS_NARROW) + 1 : data_taken);
        word = 0;
        target = 0
      }
      if
      :: store(SLOTS_CONSUMED, taken, SLOTS_STORE); store(DATA_CONSUMED, data_taken, DATA_STORE)
      :: skip  // not yet worth the cache line
      fi
    :: else -> word = 0
    fi
  od
}

init {
  read_orders();
  atomic { run writer(0); run reader(1) }
}
