# Mechanism: the naive mesh gives each call the same fixed timeout however little the order has left, and retries at
#   two levels, so that one order becomes many calls.
# Naive: check link.suppliers.requests_per_job
name: timeouts/staged
hypothesis: Under latency, a kill and a partition, deadlines shrink at each hop and retries stay bounded.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: latency
    duration: 4s
    faults:
      - {kind: latency, link: bus, delay: 200ms, match: {subject: "mesh.*"}}
  - name: kill
    duration: 4s
    faults:
      - kind: kill
        process: retriever
        at: {link: suppliers, moment: after_write, match: {method: GET, path: /quotes}}
  - name: partition
    duration: 8s
    faults:
      - {kind: partition, link: suppliers}
expect:
  - link.model.deadline_overruns == 0
  - link.suppliers.deadline_overruns == 0
  - link.model.requests_per_job <= baseline * 2
  - link.suppliers.requests_per_job <= baseline * 2.5
recover_within: 30s
