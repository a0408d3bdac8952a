/* The injector's protocol for two attempts of one run: inject, lease, revert, crash and restart.
 *
 * The fault is a command, the hardest kind: once started it takes effect by itself, even if the injector is dead.
 * Requests are lost, late, repeated and out of order. The worker may vanish, or renew for ever.
 * Each NO_... switch removes one safeguard, and `check` requires SPIN to find what then goes wrong.
 */

#define N 2
#define LEASE 2
#define EXPIRY 3
#define CRASHES 2

mtype = { idle, accepted, fenced_on_disk, recorded, started, outwaited, undone };

/* The world. */
bool on[N];        /* the fault is in place */
bool running[N];   /* its inject command has started and not yet acted */
bool inject_sent[N], revert_sent[N];
bool reverted[N];  /* the worker has been told that the revert is complete */
bool up = true;
byte crashes;

/* The injector's disk. */
bool journal[N];
byte fence_on_disk;

/* The injector's memory. Attempts below `fence` are never injected. */
byte fence;
bool live[N];
mtype applying[N] = idle, undoing[N] = idle;
byte lease[N], life[N];

#define applied_as_far_as_it_will_be(i) (applying[i] == idle || applying[i] == started)
#define clear(i) (!live[i] && !journal[i] && applied_as_far_as_it_will_be(i))
#ifdef NO_FENCING
#define admissible(i) true
#else
#define admissible(i) (i >= fence)
#endif

inline end(i) { live[i] = false; lease[i] = 0; life[i] = 0 }
inline fence_off(i) { fence = (fence > i -> fence : i + 1) }

/* Stops at any point, as a worker that is killed does. It never waits to hear that an inject has arrived. */
active proctype worker() {
  byte i;
  do
  :: i < N -> inject_sent[i] = true; revert_sent[i] = true; reverted[i] -> i++
  :: i < N -> inject_sent[i] = true; break
  :: break
  od
}

/* A request that was once sent may arrive at any time, and any number of times. */
proctype requests(byte i) {
  do
  :: d_step { up && inject_sent[i] && admissible(i) && clear(0) && clear(1) ->
       fence_off(i); live[i] = true; applying[i] = accepted; lease[i] = LEASE; life[i] = EXPIRY }
  :: d_step { up && live[i] -> lease[i] = LEASE }
  :: d_step { up && revert_sent[i] -> fence_off(i); end(0); end(i) }
  :: d_step { up && revert_sent[i] && fence > i -> fence_on_disk = fence }
  :: d_step { up && revert_sent[i] && fence_on_disk > i && clear(i) -> reverted[i] = true }
  od
}

proctype clock(byte i) {
  do
  :: d_step { up && live[i] ->
       lease[i]--;
#ifndef NO_EXPIRY
       life[i]--;
#endif
       if
       :: lease[i] == 0 || life[i] == 0 -> end(i)
       :: else
       fi }
  od
}

/* A crash can come between any two of these steps. */
proctype injector(byte i) {
  do
  :: d_step { up && applying[i] == accepted -> fence_on_disk = fence; applying[i] = fenced_on_disk }
  :: d_step { up && applying[i] == fenced_on_disk && !live[i] -> applying[i] = idle }
#ifdef NO_WRITE_AHEAD
  :: d_step { up && applying[i] == fenced_on_disk && live[i] -> running[i] = true; applying[i] = recorded }
  :: d_step { up && applying[i] == recorded -> journal[i] = true; applying[i] = started }
#else
  :: d_step { up && applying[i] == fenced_on_disk && live[i] -> journal[i] = true; applying[i] = recorded }
  :: d_step { up && applying[i] == recorded -> running[i] = true; applying[i] = started }
#endif
  :: d_step { up && journal[i] && !live[i] && applied_as_far_as_it_will_be(i) && undoing[i] == idle ->
#ifndef NO_OUTWAITING
       running[i] = false;
#endif
       undoing[i] = outwaited }
  :: d_step { up && undoing[i] == outwaited -> on[i] = false; undoing[i] = undone }
  :: d_step { up && undoing[i] == undone -> journal[i] = false; undoing[i] = idle; applying[i] = idle }
  od
}

proctype command(byte i) {
  do
  :: d_step { running[i] -> on[i] = true; running[i] = false }
  od
}

/* An injector that freezes is killed by its guardian, so a freeze is a crash too. */
active proctype misfortune() {
  byte i;
  do
  :: d_step { up && crashes < CRASHES ->
       crashes++; up = false; fence = 0;
       for (i : 0 .. N - 1) { end(i); applying[i] = idle; undoing[i] = idle }
       i = 0 }
  :: break
  od
}

active proctype guardian() {
  do
  :: d_step { !up -> fence = fence_on_disk; up = true }
  od
}

init {
  atomic {
    run requests(0); run clock(0); run injector(0); run command(0);
    run requests(1); run clock(1); run injector(1); run command(1)
  }
}

ltl never_after_its_revert { [] !((reverted[0] && on[0]) || (reverted[1] && on[1])) }
ltl eventually_undone { [] ((on[0] || on[1]) -> <> (!on[0] && !on[1])) }
