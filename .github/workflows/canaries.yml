name: Canaries

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        include:
          - { provider: anthropic, key: ANTHROPIC_API_KEY }
          - { provider: deepseek, key: DEEPSEEK_API_KEY }
          - { provider: gemini, key: GEMINI_API_KEY }
          - { provider: glm, key: ZAI_API_KEY }
          - { provider: grok, key: XAI_API_KEY }
          - { provider: kimi, key: MOONSHOT_API_KEY }
          - { provider: mimo, key: MIMO_API_KEY }
          - { provider: openai, key: OPENAI_API_KEY }
          - { provider: openrouter, key: OPENROUTER_API_KEY }
          - { provider: qwen, key: DASHSCOPE_API_KEY }
    # A job's own `if` cannot see secrets, so each step asks.
    env:
      HAS_KEY: ${{ secrets[matrix.key] != '' }}
    steps:
      - if: env.HAS_KEY == 'true'
        uses: actions/checkout@v4
      - if: env.HAS_KEY == 'true'
        uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - if: env.HAS_KEY == 'true'
        run: pip install .
      - if: env.HAS_KEY == 'true'
        name: Measure, for at most $1
        env:
          KEY: ${{ secrets[matrix.key] }}
        run: >-
          ${{ matrix.key }}="$KEY" cacheproof canary all --provider ${{ matrix.provider }} --live
          -o results/${{ matrix.provider }}.json -o results/${{ matrix.provider }}.html
      - if: always() && env.HAS_KEY == 'true'
        uses: actions/upload-artifact@v4
        with:
          name: canaries-${{ matrix.provider }}
          path: results/
