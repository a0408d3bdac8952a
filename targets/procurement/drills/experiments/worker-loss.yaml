# Mechanism: a planner dies with an order in hand. The naive one has acknowledged it already, so the order waits for
#   the fixed 7 s timeout of its step.
# Naive: check oldest_job
name: experiments/worker-loss
hypothesis: An order whose planner dies in mid-handoff is soon taken over by another.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: kill-in-mid-handoff
    duration: 5s
    faults:
      - kind: kill
        process: planner
        at: {link: model, moment: after_write, match: {body: "*shortlist*"}}
expect: [oldest_job <= 6s]
recover_within: 20s
