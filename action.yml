name: Drillyard explore
description: Tries lost replies, errors and crashes at each call that a program makes, and fails on a proved bug.

inputs:
  command:
    description: The program to explore, as in `python app.py "order {job_id}"`. Quotes group words. Nothing is expanded.
    required: true
  options:
    description: More options for `drillyard explore`, as in `--budget 5m --allow api.stripe.com`.
    default: ""
  comment:
    description: Whether to post the summary on the pull request. That needs the permission `pull-requests` `write`.
    default: "true"

outputs:
  folder:
    description: The folder with summary.md, report.html, junit.xml, and a drill for each finding.
    value: ${{ steps.explore.outputs.folder }}

runs:
  using: composite
  steps:
    - name: Install Drillyard apart from the project
      shell: bash
      run: |
        if [ ! -x "$RUNNER_TEMP/drillyard/bin/drillyard" ]; then
          if ! uv=$(command -v uv); then
            python3 -m pip install --quiet --upgrade --target "$RUNNER_TEMP/drillyard-uv" uv
            uv=$RUNNER_TEMP/drillyard-uv/bin/uv
          fi
          "$uv" venv --quiet --clear --no-project --python '>=3.11' "$RUNNER_TEMP/drillyard"
          "$uv" pip install --quiet --no-config --compile-bytecode --python "$RUNNER_TEMP/drillyard" "$GITHUB_ACTION_PATH"
        fi

    - name: Explore
      id: explore
      shell: bash
      env:
        EXPLORE_COMMAND: ${{ inputs.command }}
        EXPLORE_OPTIONS: ${{ inputs.options }}
      # `exec` lets a cancelled job's signal reach Drillyard, which then undoes its faults.
      run: |
        out=$(mktemp -d "$RUNNER_TEMP/explored.XXXXXX")
        echo "folder=$out" >>"$GITHUB_OUTPUT"
        exec python3 -c '
        import os, shlex, sys
        options, command = (shlex.split(os.environ[name]) for name in ("EXPLORE_OPTIONS", "EXPLORE_COMMAND"))
        os.execv(sys.argv[1], [*sys.argv[1:], *options, "--", *command])
        ' "$RUNNER_TEMP/drillyard/bin/drillyard" explore --out "$out/findings" --summary "$out/summary.md" \
          --report "$out/report.html" --junit "$out/junit.xml"

    - name: Show the summary
      if: ${{ !cancelled() }}
      shell: bash
      env:
        FOLDER: ${{ steps.explore.outputs.folder }}
        COMMENT: ${{ inputs.comment }}
        PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        GH_TOKEN: ${{ github.token }}
      run: |
        [ -s "$FOLDER/summary.md" ] || exit 0
        cat "$FOLDER/summary.md" >>"$GITHUB_STEP_SUMMARY"
        if [ "$COMMENT" = true ] && [ -n "$PULL_REQUEST" ]; then
          gh pr comment "$PULL_REQUEST" --body-file "$FOLDER/summary.md" ||
            echo "::warning::The summary could not be posted. A pull request from a fork gets a read-only token."
        fi
