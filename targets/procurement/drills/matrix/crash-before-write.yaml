# Mechanism: the naive supervisor acknowledges a task as it takes it. Killed before its write, it is never given that
#   task again, so the paid order is never booked.
# Naive: partial booking
# Defence: resume_work
name: matrix/crash-before-write
hypothesis: Work that a crash cut short is taken up again, and no step is skipped.
target: procurement
load: {rate: 3/s, deadline: 9s}
baseline: 3s
window: 2s
stages:
  - name: kill-before-booking
    duration: 3s
    faults:
      - kind: kill
        process: supervisor
        at: {link: store, moment: before_write, match: {sql: "insert into bookings*"}}
# A mesh that deferred every order would break no other rule. There are too few orders for an interval.
expect: [success_rate >= 50%]
confidence: none
recover_within: 20s
