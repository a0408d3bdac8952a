# Mechanism: the payment is declined after the goods are bought. The naive mesh calls the order failed, and leaves the
#   purchases standing with no sign of them.
# Naive: partial
# Defence: compensation
name: matrix/partial-completion
hypothesis: An order that cannot be paid is undone, and shown as undone.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: decline-payments
    duration: 3s
    faults:
      - {kind: error, link: payments, status: 402, max_hits: 3}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
