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
    timeout-minutes: 350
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
    env:
      PROVIDER: ${{ matrix.provider }}
      # A job's own `if` cannot see secrets, so each step asks.
      HAS_KEY: ${{ secrets[matrix.key] != '' }}
    steps:
      - if: env.HAS_KEY == 'true'
        uses: actions/checkout@v7
      - if: env.HAS_KEY == 'true'
        uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - if: env.HAS_KEY == 'true'
        run: pip install .
      # "Re-run failed jobs" goes on from the journal. The next week's run starts afresh.
      - if: env.HAS_KEY == 'true'
        uses: actions/cache/restore@v6
        with:
          path: .cacheproof/canaries/*.jsonl
          key: journal-${{ matrix.provider }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: journal-${{ matrix.provider }}-${{ github.run_id }}-
      - if: env.HAS_KEY == 'true'
        name: Measure, for at most $1
        timeout-minutes: 340 # Less than the job's, so that the journal is still saved.
        env:
          KEY_NAME: ${{ matrix.key }}
          KEY: ${{ secrets[matrix.key] }}
        run: |
          export "$KEY_NAME=$KEY"
          unfinished() { compgen -G '.cacheproof/canaries/*.jsonl' >/dev/null; }
          for pause in 0 600 600; do
            sleep "$pause"
            options=(--live -o "results/$PROVIDER.json" -o "results/$PROVIDER.html")
            if unfinished; then options+=(--resume); fi
            status=0
            cacheproof canary all --provider "$PROVIDER" "${options[@]}" || status=$?
            unfinished || break
          done
          exit "$status"
      - if: always() && hashFiles('.cacheproof/canaries/*.jsonl') != ''
        uses: actions/cache/save@v6
        with:
          path: .cacheproof/canaries/*.jsonl
          key: journal-${{ matrix.provider }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always() && env.HAS_KEY == 'true'
        uses: actions/upload-artifact@v7
        with:
          name: canaries-${{ matrix.provider }}-${{ github.run_attempt }}
          include-hidden-files: true
          path: |
            results/
            .cacheproof/canaries/*.jsonl
