import sys

from drillyard.targets.injector.control.guardian import main

sys.exit(main(sys.argv[1:]))
