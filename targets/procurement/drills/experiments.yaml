name: experiments
drills:
  - experiments/worker-loss.yaml
  - experiments/slow-provider.yaml
  - experiments/message-duplication.yaml
  - experiments/store-outage.yaml
  - experiments/partition.yaml
  - experiments/coordinator-restart.yaml
