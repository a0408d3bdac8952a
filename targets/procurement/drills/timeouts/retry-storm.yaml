# Mechanism: the suppliers work out 20 quotes a second, also for callers who have gone, and are asked for 9. After a
#   stall every naive call times out in their queue and is sent four times, which is more than they can do, so the
#   queue never drains.
# Naive: no_recovery
name: timeouts/retry-storm
hypothesis: When a stall at the suppliers is over, so is the overload.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 3s
stages:
  - name: stall-the-suppliers
    duration: 4s
    faults:
      - {kind: pause, process: suppliers}
steady_state: [success_rate >= 90%, p50 <= 3s]
recover_within: 20s
