// C++'s memory model, which allows all that Arm's store buffers and reordering do to these programs.
//
// Each place keeps its recent values. A thread's view says which is the oldest that it may still load, so a store can
// stay unseen for as long as no ordering passes on a view that has it. Two accesses to plain memory race unless the
// later one's view has the earlier, which covers a load that is overtaken by a later store.
//
// A model defines THREADS, PLACES and HISTORY before it includes this, and `me` in each process. Its lines
//   #define NAME order[N] // FILE: TEXT          the ordering of the statement of FILE that has TEXT
//   #define NAME order[N] // FILE: after TEXT    the fence in the line that follows it
// are read by check.py, which looks the orderings up in the code and passes them in the variable ORDERS.

#define RELAXED 0
#define ACQUIRE 1
#define RELEASE 2
#define SEQ_CST 4

// Added to a value that an exchange has stored
#define EXCHANGED 128

// The rows of `views`
#define SEEN(t) (t)
#define ACQUIRED_BY_FENCE(t) (THREADS + (t))
#define RELEASED_BY_FENCE(t) (2 * THREADS + (t))
#define BUFFERED(t) (3 * THREADS + (t))  // sequentially consistent stores, until the thread's next such access
#define DRAINED (4 * THREADS)
#define FENCES (4 * THREADS + 1)
#define KERNEL (4 * THREADS + 2)
#define MUTEX (4 * THREADS + 3)
#define CARRIED(place, age) (4 * THREADS + 4 + (place) * HISTORY + (age))
#define ROWS (4 * THREADS + 4 + PLACES * HISTORY)

#define VIEW(row, place) views[(row) * PLACES + (place)]
#define VALUE(place, age) values[(place) * HISTORY + (age)]

byte order[16];
byte views[ROWS * PLACES];
byte values[PLACES * HISTORY];
byte newest[PLACES];

// The arguments of the functions below
hidden byte thread_, place_, value_, how_;
#define CALL(function, place, value, how) \
  thread_ = me; place_ = place; value_ = value; how_ = how; c_code { function(); forget(); }

c_code {
  static void join(int into, int from) {
    for (int place = 0; place < PLACES; ++place)
      if (now.VIEW(into, place) < now.VIEW(from, place)) now.VIEW(into, place) = now.VIEW(from, place);
  }

  // Values that no thread can load any more are dropped, which keeps the states few.
  static void forget(void) {
    for (int t = 0; t < THREADS; ++t) join(ACQUIRED_BY_FENCE(t), SEEN(t));
    for (int place = 0; place < PLACES; ++place) {
      int old = HISTORY;
      for (int t = 0; t < THREADS; ++t)
        if (now.VIEW(SEEN(t), place) < old) old = now.VIEW(SEEN(t), place);
      if (old == 0) continue;
      memmove(&now.VALUE(place, 0), &now.VALUE(place, old), HISTORY - old);
      memset(&now.VALUE(place, HISTORY - old), 0, old);
      memmove(&now.VIEW(CARRIED(place, 0), 0), &now.VIEW(CARRIED(place, old), 0), (HISTORY - old) * PLACES);
      memset(&now.VIEW(CARRIED(place, HISTORY - old), 0), 0, old * PLACES);
      for (int row = 0; row < ROWS; ++row) now.VIEW(row, place) -= now.VIEW(row, place) < old ? now.VIEW(row, place) : old;
      now.newest[place] -= old;
    }
  }

  static void drain(void) {
    if (how_ & SEQ_CST) join(DRAINED, BUFFERED(thread_));
  }

  static void observe(void) {
    join(how_ & ACQUIRE ? SEEN(thread_) : ACQUIRED_BY_FENCE(thread_), CARRIED(place_, now.VIEW(SEEN(thread_), place_)));
  }

  // Right behind the value that the thread has seen, and so perhaps ahead of another thread's.
  static void insert(void) {
    const int age = now.VIEW(SEEN(thread_), place_) + 1;
    const int later = ++now.newest[place_] - age;
    if (now.newest[place_] == HISTORY) exit(printf("HISTORY is too small"));
    for (int row = 0; row < ROWS; ++row) now.VIEW(row, place_) += now.VIEW(row, place_) >= age;
    memmove(&now.VALUE(place_, age + 1), &now.VALUE(place_, age), later);
    memmove(&now.VIEW(CARRIED(place_, age + 1), 0), &now.VIEW(CARRIED(place_, age), 0), later * PLACES);
    memset(&now.VIEW(CARRIED(place_, age), 0), 0, PLACES);
    now.VALUE(place_, age) = value_;
    now.VIEW(SEEN(thread_), place_) = age;
    if (how_ & SEQ_CST) now.VIEW(BUFFERED(thread_), place_) = age;
    join(CARRIED(place_, age), how_ & RELEASE ? SEEN(thread_) : RELEASED_BY_FENCE(thread_));
  }

  static void replace(void) {
    observe();
    insert();
    const int age = now.VIEW(SEEN(thread_), place_);
    join(CARRIED(place_, age), CARRIED(place_, age - 1));
  }

  static void trade_views(void) {
    join(SEEN(thread_), value_);
    join(value_, SEEN(thread_));
  }

  static void order_all(void) {
    if (!(how_ & SEQ_CST)) return;
    join(SEEN(thread_), ACQUIRED_BY_FENCE(thread_));
    trade_views();
    join(RELEASED_BY_FENCE(thread_), SEEN(thread_));
  }
}

inline read_orders() {
  c_code { const char* given = getenv("ORDERS"); for (int n = 0; given[n]; ++n) now.order[n] = given[n] - '0'; }
}

// Moves the thread's view to any value that an access may follow. None comes between an exchange and what it has read.
inline choose(place, how, writes) {
  d_step { CALL(drain, place, 0, how) }
  do
  :: VIEW(SEEN(me), place) < newest[place] -> VIEW(SEEN(me), place)++
  :: (!(how & SEQ_CST) || VIEW(SEEN(me), place) >= VIEW(DRAINED, place)) &&
     (!writes || VIEW(SEEN(me), place) == newest[place] || VALUE(place, VIEW(SEEN(me), place) + 1) < EXCHANGED) -> break
  od;
  skip
}

inline store(place, value, how) {
  atomic { choose(place, how, true); d_step { CALL(insert, place, value, how) } }
}

inline load(place, how, result) {
  atomic {
    choose(place, how, false);
    d_step { result = VALUE(place, VIEW(SEEN(me), place)) % EXCHANGED; CALL(observe, place, 0, how) }
  }
}

inline exchange(place, value, how, result) {
  atomic {
    choose(place, how, true);
    d_step { result = VALUE(place, VIEW(SEEN(me), place)) % EXCHANGED; CALL(replace, place, value + EXCHANGED, how) }
  }
}

inline fence(how) {
  d_step { CALL(order_all, 0, FENCES, how) }
}

// Any access to memory that is not atomic. The assertion fails if it races with the last one.
inline touch(place) {
  d_step { assert(VIEW(SEEN(me), place) == newest[place]); CALL(insert, place, 0, RELAXED) }
}

// What a lock does, the kernel's or a mutex.
inline pass_through(lock) {
  d_step { CALL(trade_views, 0, lock, RELAXED) }
}
