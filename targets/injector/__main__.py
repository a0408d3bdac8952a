import sys

from drillyard.targets.injector.guardian import main

sys.exit(main(sys.argv[1:]))
