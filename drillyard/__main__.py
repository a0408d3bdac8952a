from drillyard.cli.main import main

main()
