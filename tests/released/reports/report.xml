<?xml version="1.0" encoding="utf-8"?>
<testsuites name="cacheproof" tests="1" failures="1" errors="0" skipped="0">
  <testsuite name="cacheproof" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="cacheproof" name="python examples/agent.py">
      <failure message="system-changed">python examples/agent.py
3 requests to claude-sonnet-4-6 (anthropic)

       ------ predicted ------
    #  read  written  uncached  cached
    0     0    2,357         3      0%
    1     0    2,372         3      0%  [1] system-changed
    2     0    2,388         3      0%  [1] system-changed
  all     0    7,117         9      0%

[1] error system-changed in requests 1-2
    at      system[0].text, offset 77
    before  ... time is 2026-12-31T11:07:45.582545.\n\n1. Parcels for zone 1 ...
    after   ... time is 2026-12-31T11:07:45.591944.\n\n1. Parcels for zone 1 ...
                                             ^
    lost    4,729 tokens, $0.0163 (predicted)
    cause   The system prompt changed, so all that follows it is lost. The
            difference looks like a clock or a date.
    fix     Freeze the system prompt for the session, and append what changes as
            a new message.

FAIL  1 error in 3 requests. Lost: 4,729 tokens, $0.0163 (predicted).
</failure>
    </testcase>
  </testsuite>
</testsuites>
