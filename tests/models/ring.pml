// One shm ring with two slots and a data area for one large frame. No place is read while it is written.

#define FILLED_STORE order[0] // transports/shm/ring.hpp: next.word.store(
#define FILLED_LOAD  order[1] // transports/shm/ring.hpp: next_word().load(
#define SLOTS_STORE  order[2] // transports/shm/ring.hpp: slots_consumed.store(
#define SLOTS_LOAD   order[3] // transports/shm/ring.hpp: slots_consumed.load(
#define DATA_STORE   order[4] // transports/shm/ring.hpp: data_consumed.store(
#define DATA_LOAD    order[5] // transports/shm/ring.hpp: data_consumed.load(

#define FRAMES 5
#define SLOTS 2

#define WORD(n) ((n) % SLOTS)
#define IN_SLOT(n) (SLOTS + (n) % SLOTS)
#define DATA 4
#define SLOTS_CONSUMED 5
#define DATA_CONSUMED 6

#define THREADS 2
#define PLACES 7
#define HISTORY 6
#include "memory.pml"

proctype writer(byte me) {
  byte written, data_written, slots_consumed, data_consumed;
  bool is_large;
  for (written : 0 .. FRAMES - 1) {
    if :: is_large = true :: is_large = false fi;
    do
    :: written - slots_consumed < SLOTS && (!is_large || data_written == data_consumed) -> break
    :: else -> load(SLOTS_CONSUMED, SLOTS_LOAD, slots_consumed); load(DATA_CONSUMED, DATA_LOAD, data_consumed)
    od;
    touch((is_large -> DATA : IN_SLOT(written)));
    store(WORD(written), 2 * (written + 1) + is_large, FILLED_STORE);
    data_written = data_written + is_large
  }
}

proctype reader(byte me) {
  byte taken, data_taken, word;
  do
  :: taken == FRAMES -> break
  :: else ->
    load(WORD(taken), FILLED_LOAD, word);
    if
    :: word / 2 == taken + 1 ->
      touch((word % 2 -> DATA : IN_SLOT(taken)));
      atomic { taken++; data_taken = data_taken + word % 2 }
      if
      :: store(SLOTS_CONSUMED, taken, SLOTS_STORE); store(DATA_CONSUMED, data_taken, DATA_STORE)
      :: skip  // not yet worth the cache line
      fi
    :: else
    fi;
    word = 0
  od
}

init {
  read_orders();
  atomic { run writer(0); run reader(1) }
}
