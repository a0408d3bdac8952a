name: matrix
drills:
  - matrix/crash-before-write.yaml
  - matrix/crash-after-write.yaml
  - matrix/ambiguous-timeout.yaml
  - matrix/duplicate-event.yaml
  - matrix/stale-resume.yaml
  - matrix/schema-drift.yaml
  - matrix/approval-expiry.yaml
  - matrix/partial-completion.yaml
