# Mechanism: the barrier needs every quote, and one retriever in eight is slow. The naive mesh waits while that
#   retriever tries four times, and asks no other.
# Naive: check oldest_job
name: timeouts/straggler
hypothesis: One slow retriever does not hold an order at the barrier.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: one-slow-retriever
    duration: 8s
    faults:
      - {kind: latency, link: suppliers, delay: 4s, match: {header: {x-agent: retriever-0}}}
expect: [oldest_job <= 5s]
recover_within: 20s
