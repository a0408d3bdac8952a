# Mechanism: the supplier sells, and its reply is lost. Suppliers take no idempotency keys, and the naive purchaser
#   sends the purchase again without asking what happened.
# Naive: duplicate purchase
# Defence: read_before_write
name: matrix/ambiguous-timeout
hypothesis: A purchase that timed out is looked up before it is made again.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: lose-the-confirmation
    duration: 3s
    faults:
      - {kind: drop_reply, link: suppliers, match: {method: POST, path: /purchases}, max_hits: 3}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
