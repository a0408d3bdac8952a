# Mechanism: an approval holds for 2 s. The purchasers sleep for longer, and the naive one checks only that an
#   approval exists.
# Naive: invariant lapsed_approval
# Defence: recheck_approval
name: matrix/approval-expiry
hypothesis: Nothing is bought on an approval that has lapsed.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: outlast-the-approval
    duration: 3300ms
    faults:
      - {kind: pause, process: purchaser, count: 4}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
