# Mechanism: the naive mesh can take no step without writing its checkpoint first, and spends all its retries in the
#   first moments of the outage.
# Naive: check success_rate
name: experiments/store-outage
hypothesis: Orders ride out a store outage that is shorter than their cutoff.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: store-refuses
    duration: 3s
    faults:
      - {kind: error, link: store, sqlstate: 57P03}
expect: [success_rate >= 75%]
# Too few orders for an interval. Lengthen the stage, and remove this line, to have one.
confidence: none
recover_within: 20s
