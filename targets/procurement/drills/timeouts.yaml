name: timeouts
drills:
  - timeouts/staged.yaml
  - timeouts/straggler.yaml
  - timeouts/retry-storm.yaml
