# Copy this to .github/workflows/, and set the variables and the secret that it names. docs/guides/gate-a-pull-request.md explains each part.
name: Prompt gate

on:
  pull_request:
    paths: ["evals/**"]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: prompt-gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      # HEAD is the pull request merged into its base branch, so its first parent is that branch.
      - name: Get the prompt as it is before this change
        run: git show HEAD^1:evals/prompt.txt > evals/base-prompt.txt

      - name: Get Assay
        uses: actions/checkout@v5
        with:
          repository: ${{ vars.ASSAY_REPOSITORY }}
          ref: ${{ vars.ASSAY_REF }}
          path: .github/actions/assay
          persist-credentials: false

      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false

      - id: assay
        uses: ./.github/actions/assay
        with:
          file: evals/eval.yaml
          github-token: ${{ github.token }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - if: ${{ !cancelled() && steps.assay.outputs.results }}
        uses: actions/upload-artifact@v4
        with:
          name: assay-results
          path: ${{ steps.assay.outputs.results }}
