# Copy to .github/workflows/, and replace OWNER with the account that holds your copy of Drillyard.
name: explore

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  explore:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      # Install your program here, and start the services that it calls.
      - uses: OWNER/drillyard@main
        id: drillyard
        with:
          command: python checkout.py
          options: --budget 5m
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: drillyard-${{ github.run_attempt }}
          path: ${{ steps.drillyard.outputs.folder }}
