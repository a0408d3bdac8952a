# Copy to .github/workflows/ in a project that has Drillyard among its dependencies.
name: drill

on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  drill:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: staging
    env:
      # Without these two addresses the job must fail, not drill a private stack on the runner.
      DRILLYARD_LOCAL_STACK: "false"
      TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
      DRILLYARD_DATABASE_URL: ${{ secrets.DRILLYARD_DATABASE_URL }}
      TEMPORAL_NAMESPACE: ${{ vars.TEMPORAL_NAMESPACE }}
      TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv sync --locked
      # The run's id is the same in a re-run job, which so attaches to the first run.
      # `exec` lets a cancelled job's signal reach Drillyard, which then rolls back.
      - name: Drill staging
        run: >-
          exec .venv/bin/drillyard run drills/release.yaml
          --id "ci-$GITHUB_RUN_ID"
          --label "commit=$GITHUB_SHA"
          --no-regression
          --junit drill/junit.xml
          --report drill/report.html
          --summary "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: drill-${{ github.run_attempt }}
          path: drill/
