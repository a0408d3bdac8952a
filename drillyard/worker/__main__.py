from drillyard.worker.service import main

main()
