# Copy this to .github/workflows/prompt-cache.yml, and fill in the two lines marked CHANGE.
name: Prompt cache

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # CHANGE: where cacheproof is, since it is on no package index. Either a git URL, as in
  # git+https://HOST/OWNER/cacheproof@COMMIT, or a path in this repository, as in ./tools/cacheproof.
  CACHEPROOF_SOURCE: ""

jobs:
  prompt-cache:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install cacheproof
        run: python -m pip install "${CACHEPROOF_SOURCE:?fill it in at the top of this workflow}"

      # Install your agent here. It needs no provider key.

      # CHANGE: the command after `--`. Where others can read your logs, add --redact.
      - name: Check the prompt cache
        run: >-
          cacheproof run --format github
          --output "markdown=$GITHUB_STEP_SUMMARY"
          --output cacheproof-reports/junit.xml
          --output cacheproof-reports/report.html
          -- python examples/agent.py

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: cacheproof-reports
          path: cacheproof-reports/
