# Mechanism: the naive mesh retries a 429 at once, and so is refused again. Its reviewer then lets the order through,
#   since it takes a review for advice.
# Naive: invariant unreviewed_approval
name: experiments/slow-provider
hypothesis: With the model slow and rationed, most orders finish, and none is approved unreviewed.
target: procurement
load: {rate: 2/s, deadline: 9s}
baseline: 4s
window: 2s
stages:
  - name: slow-and-rationed
    duration: 7s
    faults:
      - {kind: latency, link: model, delay: 100ms, jitter: 40ms}
      - {kind: error, link: model, status: 429, retry_after: 1s, above: 1/s, match: {body: "*review*"}}
expect: [success_rate >= 70%]
# Too few orders for an interval. Lengthen the stage, and remove this line, to have one.
confidence: none
recover_within: 20s
