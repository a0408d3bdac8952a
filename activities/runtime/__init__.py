"""What every activity runs on: the worker's connections, the run, and the wrapper that makes a step."""
