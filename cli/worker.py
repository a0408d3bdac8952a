"""A 0.1.0 process that is still running after an upgrade starts the worker by this module's name."""

from drillyard.worker.service import main

if __name__ == "__main__":
    main()
