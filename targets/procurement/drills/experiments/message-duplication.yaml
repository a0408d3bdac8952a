# Mechanism: a copy of each handoff to a purchaser comes late, when the order is paid. The naive purchaser takes the
#   outdated copy for a new order.
# Naive: duplicate payment
name: experiments/message-duplication
hypothesis: Late and repeated handoffs cause no second purchase or payment.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: late-copies
    duration: 5s
    faults:
      - {kind: duplicate, link: bus, after: 1s, match: {subject: "mesh.*.task.purchaser"}}
      - {kind: latency, link: bus, delay: 100ms, jitter: 80ms, match: {subject: "mesh.*.task.*"}}
expect: [success_rate >= 90%]
# Too few orders for an interval. Lengthen the stage, and remove this line, to have one.
confidence: none
recover_within: 20s
