# Mechanism: a planner works on one order at a time, and the naive one waits for the bus at each of its four
#   checkpoints. The two planners that are left fall behind, and the cutoff ends orders before they are retried.
# Naive: omission
name: demo
hypothesis: With a slow bus and one planner lost, orders still finish before their cutoff.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 5s
window: 3s
stages:
  - name: slow-bus-and-lost-planner
    duration: 16s
    faults:
      - {kind: latency, link: bus, delay: 300ms, match: {subject: "mesh.*"}}
      - {kind: kill, process: planner, count: 1}
expect: [success_rate >= 80%]
recover_within: 20s
