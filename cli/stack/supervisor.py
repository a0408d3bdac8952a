"""A 0.1.0 process that is still running after an upgrade starts the supervisor by this module's name."""

from drillyard.stack.supervisor import main

if __name__ == "__main__":
    main()
