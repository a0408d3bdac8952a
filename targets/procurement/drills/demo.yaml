# Mechanism: the payment service takes a payment, and its reply is lost. The naive purchaser pays again, and nothing
#   tells the service that the second payment is the first.
# Naive: duplicate payment
name: demo
hypothesis: An order whose payment confirmation is lost is still paid only once.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 2s
window: 1s
stages:
  - name: lose-payment-replies
    duration: 3s
    faults:
      - {kind: drop_reply, link: payments, match: {method: POST, path: /payments}, max_hits: 3}
# There are too few orders for an interval.
expect: [success_rate >= 75%]
confidence: none
recover_within: 20s
