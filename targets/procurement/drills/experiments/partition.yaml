# Mechanism: half the purchasers are cut off from the store with orders in hand. Those orders are given to the other
#   half, and when the cut heals the naive first owners write over them and buy again.
# Naive: invariant stale_write
name: experiments/partition
hypothesis: Purchasers that come back from a partition cannot act on orders that others have taken over.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: cut-off-zone-b
    duration: 11s
    faults:
      - {kind: partition, link: store-b}
expect: [success_rate >= 75%]
# Too few orders for an interval. Lengthen the stage, and remove this line, to have one.
confidence: none
recover_within: 20s
