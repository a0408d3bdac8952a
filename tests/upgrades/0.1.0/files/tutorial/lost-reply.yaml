name: lost-reply
hypothesis: If the bank's answer is lost, the order is still charged once.
target: shop.yaml
load: {rate: 10/s, deadline: 10s}
baseline: 2s
window: 1s
stages:
  - name: lose-a-reply
    duration: 2s
    faults:
      - {kind: drop_reply, link: bank, max_hits: 1}
