name: Assay gate
description: Runs an eval file, and fails unless its gate passes.

inputs:
  file:
    description: The eval file, relative to the workspace.
    default: eval.yaml
  allow-underpowered:
    description: With `true`, a gate that cannot decide gives a warning, and the step succeeds.
    default: "false"
  revision:
    description: What is being tested. Another revision is not a retry. By default it is the job's commit.
    default: ""
  github-token:
    description: With a token that may write to pull requests, one comment there shows the latest result.
    default: ""

outputs:
  decision:
    description: "`pass`, `fail`, `underpowered`, `refused`, or `error` where there is no decision to rely on."
    value: ${{ steps.gate.outputs.decision }}
  run-id:
    description: The run's id. Empty if the command ended before it had a result.
    value: ${{ steps.gate.outputs.run-id }}
  results:
    description: A folder with summary.md, junit.xml and, if the run finished, evidence.json.
    value: ${{ steps.gate.outputs.results }}

runs:
  using: composite
  steps:
    # The launcher installs the dependencies of this checkout, as its lock file has them.
    - id: gate
      shell: bash
      env:
        INPUT_FILE: ${{ inputs.file }}
        INPUT_ALLOW_UNDERPOWERED: ${{ inputs.allow-underpowered }}
        INPUT_REVISION: ${{ inputs.revision }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        # No dependency needs its install script, and the step's environment holds the providers' keys.
        npm_config_ignore_scripts: "true"
      run: exec node "$GITHUB_ACTION_PATH/scripts/launcher/launch.js" scripts/action/main.ts
