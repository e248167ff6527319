# Compares a merge request's kernels with its merge base, and reports in the job's log and one note. See docs/gitlab.md.
spec:
  inputs:
    source:
      description: The git repository that holds kernwatch, such as `https://HOST/GROUP/kernwatch.git`.
    version:
      description: Its branch, tag or whole commit id.
      default: main
    extras:
      description: Extras of kernwatch to install, such as `vulkan` or `cuda`.
      default: ""
    image:
      description: An image with bash, git 2.32 or newer, and the compilers and drivers of your backends.
      default: python:3.13
    stage:
      default: test
    tags:
      description: The tags of the runners that may take the job.
      type: array
      default: []
    key:
      description: Jobs with different keys get a name and a note each.
      default: default
      regex: ^[A-Za-z0-9][A-Za-z0-9._-]*$
    arguments:
      description: More arguments for `kernwatch compare`, separated by spaces, such as `--backend c --strict`.
      default: ""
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
    base:
      description: The commit to compare with. By default, the merge request's merge base.
      default: ""
    comment:
      description: Whether to post the note.
      default: "true"
      options: ["true", "false"]
---
"kernwatch:$[[ inputs.key ]]":
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  tags: $[[ inputs.tags ]]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  # Inputs reach the script as variables, so that none is read as code. A `$` in one is kept for the command itself.
  variables:
    GIT_DEPTH: "0"
    INPUT_source: $[[ inputs.source ]]
    INPUT_version: $[[ inputs.version ]]
    INPUT_extras: $[[ inputs.extras ]]
    INPUT_key: $[[ inputs.key ]]
    INPUT_arguments: $[[ inputs.arguments ]]
    INPUT_base: $[[ inputs.base ]]
    INPUT_comment: $[[ inputs.comment ]]
    INPUT_suite: { value: "$[[ inputs.suite ]]", expand: false }
    INPUT_format: $[[ inputs.format ]]
    INPUT_pattern: { value: "$[[ inputs.pattern ]]", expand: false }
    INPUT_build: { value: "$[[ inputs.build ]]", expand: false }
    INPUT_check: { value: "$[[ inputs.check ]]", expand: false }
  script:
    - |
      # Only the command that posts the note is given the token.
      token=${GITLAB_TOKEN:-}
      unset GITLAB_TOKEN
      tools=$(mktemp -d)
      trap 'rm -rf "$tools"' EXIT
      # The runner checks out as root, while the image may run as someone else.
      printf '[include]\npath = "%s"\n[safe]\ndirectory = *\n' "${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}" > "$tools/gitconfig"
      export GIT_CONFIG_GLOBAL=$tools/gitconfig
    - |
      git init --quiet "$tools/source"
      git -C "$tools/source" fetch --quiet --depth 1 -- "$INPUT_source" "$INPUT_version"
      git -C "$tools/source" checkout --quiet --detach FETCH_HEAD
      bash "$tools/source/scripts/install-in-ci" "$tools/venv" "${INPUT_extras:-}"
      kernwatch=$tools/venv/bin/kernwatch
    - |
      # A pipeline for merged results runs on a merge commit, and names the head apart.
      head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
      base=${CI_MERGE_REQUEST_DIFF_BASE_SHA:-}
      if [ "${CI_MERGE_REQUEST_EVENT_TYPE:-}" = merge_train ]; then
        head=$CI_COMMIT_SHA base=$CI_MERGE_REQUEST_TARGET_BRANCH_SHA INPUT_comment=false
      fi
      base=${INPUT_base:-$base}
      if [ -z "$base" ]; then
        echo "This is no merge request's pipeline, so set the input 'base'."
        exit 2
      fi
      read -r -a arguments <<< "${INPUT_arguments//$'\n'/ }"
      for option in suite format pattern build check; do
        name=INPUT_$option
        value=${!name:-}
        [ -z "$value" ] || arguments+=("--$option=${value%$'\n'}")
      done
      status=0
      "$kernwatch" compare "$base" "$head" --json --explain-worst 3 "${arguments[@]}" > kernwatch-report.json || status=$?
      [ -s kernwatch-report.json ] || exit "$status"
      "$kernwatch" comment kernwatch-report.json --dry-run | tee kernwatch-report.md
    - |
      if [ "$INPUT_comment" = true ] && [ -n "${CI_MERGE_REQUEST_IID:-}" ]; then
        if [ -z "$token" ]; then
          echo "No note: GITLAB_TOKEN is not set. A fork's pipeline lacks it, as does any if the variable is protected."
        else
          GITLAB_TOKEN=$token "$kernwatch" comment kernwatch-report.json --forge gitlab --key "$INPUT_key" \
            --repo "$CI_MERGE_REQUEST_PROJECT_PATH" --pr "$CI_MERGE_REQUEST_IID" --head "$head" --url "$CI_JOB_URL"
        fi
      fi
      exit "$status"
  artifacts:
    when: always
    paths: [kernwatch-report.json, kernwatch-report.md]
