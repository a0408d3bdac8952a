# The case study, at full time scale. The load is half of what three planners can do: each takes 1.2 s an order.
# Its subject is step.handoff.p95 and timeout_rate: see docs/library.md.
name: timeouts/handoff
hypothesis: With a 200 ms publish delay and one planner lost, handoffs still end before the 45 s cutoff.
target: procurement
target_settings: {time_scale: 1}
load: {rate: 1.25/s, deadline: 45s}
baseline: 20s
window: 15s
stages:
  - name: slow-bus-and-lost-planner
    duration: 3m
    faults:
      - {kind: latency, link: bus, delay: 200ms, match: {subject: "mesh.*"}}
      - {kind: kill, process: planner, count: 1}
expect: [timeout_rate <= 10%]
recover_within: 3m
