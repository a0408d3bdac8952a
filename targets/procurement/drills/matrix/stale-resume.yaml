# Mechanism: a quote holds for 4 s, and after that the supplier charges its spot price. The approvers sleep for
#   longer, and the naive purchaser buys on the old quote.
# Naive: invariant unapproved_price
# Defence: recheck_price
name: matrix/stale-resume
hypothesis: After a long pause, the price is checked again before anything is bought.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: outlast-the-quote
    duration: 5500ms
    faults:
      - {kind: pause, process: approver, count: 2}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
