# Mechanism: a coordinator dies while it waits at the barrier for quotes. The naive step sends no heartbeats, so
#   Temporal hears of the loss only at its fixed 7 s timeout.
# Naive: check oldest_job
name: experiments/coordinator-restart
hypothesis: A join that loses its coordinator is soon done again, and once.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: kill-during-the-join
    duration: 4s
    faults:
      - kind: kill
        process: coordinator
        at: {link: bus, moment: after_write, match: {subject: "mesh.*.task.retriever"}}
expect: [oldest_job <= 7s]
recover_within: 20s
