# Mechanism: the purchaser dies between paying and recording that it paid. The naive mesh runs the step again, and
#   nothing tells the provider that the second payment is the first.
# Naive: duplicate payment
# Defence: idempotency_keys
name: matrix/crash-after-write
hypothesis: An order whose purchaser dies just after paying is not paid twice.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: kill-after-paying
    duration: 3s
    faults:
      - kind: kill
        process: purchaser
        at: {link: payments, moment: after_write, match: {path: /payments}}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
