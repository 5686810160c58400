// One instance of the agreement on a view: single-decree Paxos, in which a ballot names members whose death is
// confirmed, and all the others together are a quorum too. No two members that are alive have decided differently.
//
// The search takes 4 members with 2 ballots, and 3 with 3. To fit, the model allows more than the protocol does:
// - No message is stored. Whatever a member has known may reach any other at any later time, also after its death.
// - Whoever holds a ballot may see any of the votes that were cast for it, by whichever way gossip has brought them.
// - A member crashes only as a ballot names it. Until then it looks slow, and counts as alive.

#define QUORUM_HAS_ALL_THE_LIVING   rule[0] // without it, a majority of the members outside the ballot's dead will do
#define IGNORING_THE_DEAD           rule[1] // their messages may still be in flight
#define KEEPING_THE_ACCEPTED_VALUE  rule[2] // without it, the owner always picks its own
#define SILENCE_AFTER_DECIDING      rule[3] // one that has only heard the decision has no accepted value to report

// With spin -DBALLOTS_OF_FOUR=3 the search has 15 million states, and takes a minute and 2 GB.
#ifndef BALLOTS_OF_FOUR
#define BALLOTS_OF_FOUR 2
#endif
#define MOST_MEMBERS 4
#define MOST_BALLOTS 3

bit rule[4];
byte members, ballots;

// Sets of members are masks. Ballots count from 1, and may be made in any order. A ballot's own value is its number.
byte crashed;
byte promise[MOST_MEMBERS], known_dead[MOST_MEMBERS], decided[MOST_MEMBERS];
byte owner[MOST_BALLOTS + 1], dead[MOST_BALLOTS + 1], value[MOST_BALLOTS + 1];
byte promisers[MOST_BALLOTS + 1], acceptors[MOST_BALLOTS + 1];

// The choices of one step, which are 0 between steps.
byte me, ballot, set, other;

#define ALL ((1 << members) - 1)
#define BIT(member) (1 << (member))
#define SIZE(s) (((s) & 1) + ((s) >> 1 & 1) + ((s) >> 2 & 1) + ((s) >> 3 & 1))
#define LIVING (ALL & ~dead[ballot])
#define IS_QUORUM(s) (2 * SIZE(s) > members || 2 * SIZE(s) == members && ((s) & 1) || \
                      (QUORUM_HAS_ALL_THE_LIVING -> ((s) & LIVING) == LIVING : 2 * SIZE((s) & LIVING) > SIZE(LIVING)))
#define HEARS(senders) ((senders) & ~(IGNORING_THE_DEAD -> known_dead[me] : 0))
#define VOTES (ballot >= promise[me] && !(SILENCE_AFTER_DECIDING && decided[me]))

inline choose_set(among) {
  if :: (among) & 1 -> set = set | 1 :: skip fi;
  if :: (among) & 2 -> set = set | 2 :: skip fi;
  if :: (among) & 4 -> set = set | 4 :: skip fi;
  if :: (among) & 8 -> set = set | 8 :: skip fi
}

inline give_promise() {
  promise[me] = ballot;
  promisers[ballot] = promisers[ballot] | BIT(me);
  known_dead[me] = known_dead[me] | dead[ballot]
}

inline accept() {
  acceptors[ballot] = acceptors[ballot] | BIT(me)
}

inline decide(chosen) {
  decided[me] = chosen;
  for (other : 0 .. members - 1) { assert((crashed & BIT(other)) || !decided[other] || decided[other] == chosen) };
  skip // a d_step cannot end in a loop
}

// What a member has accepted below a ballot does not change once it has promised that ballot.
inline pick_value() {
  value[ballot] = ballot;
  for (other : 1 .. ballot - 1) {
    if :: KEEPING_THE_ACCEPTED_VALUE && (acceptors[other] & set) -> value[ballot] = value[other] :: else fi
  };
  skip
}

inline vote() {
  if
  :: !promisers[ballot] ->
     choose_set(ALL & ~BIT(me));
     d_step { crashed = crashed | set; owner[ballot] = me; dead[ballot] = set; give_promise() }
  :: ballot > promise[me] && HEARS(promisers[ballot]) -> d_step { give_promise() }
  :: ballot == promise[me] && owner[ballot] == me && !value[ballot] ->
     choose_set(promisers[ballot] & ~BIT(me));
     d_step { set = set | BIT(me); if :: IS_QUORUM(set) -> pick_value(); accept(); owner[ballot] = 0 :: else fi }
  :: ballot == promise[me] && HEARS(acceptors[ballot]) && !(acceptors[ballot] & BIT(me)) -> accept()
  :: !decided[me] && (acceptors[ballot] & BIT(me)) && IS_QUORUM(acceptors[ballot]) -> d_step { decide(value[ballot]) }
  :: else
  fi
}

init {
  atomic {
    c_code { const char* given = getenv("ORDERS"); for (int n = 0; given[n]; ++n) now.rule[n] = given[n] != '0'; };
    if :: members = 4; ballots = BALLOTS_OF_FOUR :: members = 3; ballots = 3 fi
  }
  do
  :: atomic {
       if :: me = 0 :: me = 1 :: me = 2 :: members > 3 -> me = 3 fi;
       if
       :: crashed & BIT(me)
       :: else ->
          if
          :: if :: ballot = 1 :: ballot = 2 :: ballots > 2 -> ballot = 3 fi;
             if :: VOTES -> vote() :: else fi
          :: !decided[me] ->
             if :: other = 0 :: other = 1 :: other = 2 :: other = 3 fi;
             d_step { if :: decided[other] && HEARS(BIT(other)) -> set = decided[other]; decide(set) :: else fi }
          fi
       fi;
       d_step { me = 0; ballot = 0; set = 0; other = 0 }
     }
  od
}
