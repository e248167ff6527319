name: kernwatch
description: Compares a pull request's kernels with its merge base, and reports in the job summary and one comment.
branding:
  icon: activity
  color: blue

inputs:
  suite:
    description: The command of a benchmark program, such as `build/bench`. The repository then needs no `bench.py`.
    default: ""
  format:
    description: The suite's format, one of `google-benchmark`, `nvbench`, `pytest-benchmark` and `wall`.
    default: ""
  pattern:
    description: In place of a format, a regular expression with the groups `name`, `value` and `unit`.
    default: ""
  build:
    description: The command that builds the suite in each commit.
    default: ""
  check:
    description: A command that exits with 0 where the suite's code is right. Without it, results are unverified.
    default: ""
  arguments:
    description: More arguments for `kernwatch compare`, separated by spaces, such as `--backend c --strict`.
    default: ""
  base:
    description: The commit to compare with. By default, the pull request's merge base, or a merge queue's base.
    default: ""
  report:
    description: A report to post instead of measuring. This is the second half of the recipe for forks.
    default: ""
  comment:
    description: Whether to post the comment. By default, unless the pull request is from a fork or from Dependabot.
    default: >-
      ${{ github.event_name == 'workflow_run' || (github.event.pull_request.head.repo.full_name == github.repository
      && github.actor != 'dependabot[bot]') }}
  key:
    description: Jobs with different keys get a comment each.
    default: default
  extras:
    description: Extras of kernwatch to install, such as `vulkan` or `cuda`.
    default: ""
  token:
    description: A token that may write to pull requests. Only the step that comments is given it.
    default: ${{ github.token }}

outputs:
  report:
    description: The path of the report, as JSON.
    value: ${{ inputs.report || steps.measure.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install kernwatch
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: bash "$GITHUB_ACTION_PATH/scripts/install-in-ci" "$RUNNER_TEMP/kernwatch" "$EXTRAS"

    - name: Install strace
      if: inputs.report == ''
      shell: bash
      env:
        DISPOSABLE: ${{ runner.environment == 'github-hosted' || job.container.id != '' }}
      run: |
        if ! command -v strace > /dev/null && [ "$DISPOSABLE" = true ]; then
          apt=(apt-get -qq)
          [ "$EUID" = 0 ] || apt=(sudo -n "${apt[@]}")
          { "${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends strace; } > /dev/null || true
        fi
        command -v strace > /dev/null || echo "::notice::strace is not installed, so kernwatch reuses no build."

    - name: Compare
      id: measure
      if: inputs.report == ''
      shell: bash
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        SUITE_suite: ${{ inputs.suite }}
        SUITE_format: ${{ inputs.format }}
        SUITE_pattern: ${{ inputs.pattern }}
        SUITE_build: ${{ inputs.build }}
        SUITE_check: ${{ inputs.check }}
        BASE: ${{ inputs.base || github.event.merge_group.base_sha }}
        BASE_BRANCH: ${{ github.event.pull_request.base.ref }}
        HEAD: ${{ github.event.pull_request.head.sha || github.sha }}
      run: |
        if [ "$GITHUB_EVENT_NAME" = pull_request_target ]; then
          echo "::error::pull_request_target would run a fork's code with your secrets. Use pull_request."
          exit 2
        fi
        if ! git rev-parse --git-dir > /dev/null 2>&1; then
          # In a container, another user owns the checkout. This trusts it and its submodules, for this step only.
          trusting="$RUNNER_TEMP/kernwatch-gitconfig"
          printf '[include]\npath = "%s"\n[safe]\ndirectory = *\n' "${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}" > "$trusting"
          export GIT_CONFIG_GLOBAL=$trusting
          if ! git rev-parse --git-dir > /dev/null; then
            echo "::error::git cannot read the checkout. A container needs git 2.32 or newer before actions/checkout runs."
            exit 2
          fi
        fi
        if [ -z "$BASE" ] && ! BASE=$(git merge-base "refs/remotes/origin/$BASE_BRANCH" "$HEAD"); then
          echo "::error::No merge base was found. Check out with fetch-depth: 0, or set the input 'base'."
          exit 2
        fi
        read -r -a arguments <<< "${ARGUMENTS//$'\n'/ }"
        for option in suite format pattern build check; do
          name=SUITE_$option
          value=${!name:-}
          [ -z "$value" ] || arguments+=("--$option=${value%$'\n'}")
        done
        report="$RUNNER_TEMP/kernwatch-report.json"
        status=0
        "$RUNNER_TEMP/kernwatch/bin/kernwatch" compare "$BASE" "$HEAD" --json --explain-worst 3 "${arguments[@]}" \
          > "$report" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        if [ -s "$report" ]; then
          echo "report=$report" >> "$GITHUB_OUTPUT"
          "$RUNNER_TEMP/kernwatch/bin/kernwatch" comment "$report" --dry-run >> "$GITHUB_STEP_SUMMARY"
        fi

    - name: Comment
      if: inputs.comment == 'true' && (inputs.report || steps.measure.outputs.report)
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        HEAD: ${{ github.event.pull_request.head.sha || github.event.workflow_run.head_sha }}
        KEY: ${{ inputs.key }}
        REPORT: ${{ inputs.report || steps.measure.outputs.report }}
        RUN: ${{ github.event.workflow_run.id || github.run_id }}
      run: |
        if [ -z "$HEAD" ]; then
          echo "::notice::A $GITHUB_EVENT_NAME event has no pull request to comment on. The report is in the job summary."
          exit 0
        fi
        "$RUNNER_TEMP/kernwatch/bin/kernwatch" comment "$REPORT" --repo "$GITHUB_REPOSITORY" --head "$HEAD" \
          --key "$KEY" --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$RUN"

    - name: Verdict
      if: inputs.report == ''
      shell: bash
      env:
        STATUS: ${{ steps.measure.outputs.status }}
      run: exit "$STATUS"
