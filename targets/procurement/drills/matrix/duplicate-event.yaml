# Mechanism: the bus delivers at least once, and the naive supervisor books every delivery of the news that an order
#   was paid.
# Naive: duplicate booking
# Defence: deduplicate_events
name: matrix/duplicate-event
hypothesis: An event that is delivered twice has its effect once.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: deliver-twice
    duration: 3s
    faults:
      - {kind: duplicate, link: bus, match: {subject: "mesh.*.task.supervisor"}}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
