# Mechanism: the naive retriever reads a missing lead time as zero days. The cheapest supplier, which takes 45, then
#   seems to be in time.
# Naive: invariant late_delivery
# Defence: strict_replies
name: matrix/schema-drift
hypothesis: A renamed field in a quote is refused, and never read as a default.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: rename-the-lead-time
    duration: 3s
    faults:
      - {kind: rewrite, link: suppliers, match: {path: /quotes}, rename: {lead_days: lead_time}}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
