"""A 0.1.0 process that is still running after an upgrade starts a download by this module's name."""

from drillyard.stack.fetching import main

if __name__ == "__main__":
    main()
