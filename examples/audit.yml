# yaml-language-server: $schema=../docs/workflow.schema.json
#
#   seams limit set audit --concurrency 20 --spend 50    # needs the model's `prices`
#   seams workflow start examples/audit.yml
name: audit
description: An agent audits each repository, under one cap, and another sums up.

steps:
  audit:
    for_each: repositories.txt
    ask: Clone {{ item }}, and look for secrets in its files and for dependencies with known flaws.
    network: true
    limits: [audit]
    allow_failure: true
    output_schema:
      type: object
      required: [risk, findings]
      properties:
        risk: {enum: [none, low, high]}
        findings: {type: array, items: {type: string}}

  summary:
    after: [audit]
    ask: Write summary.md from the audits. Put the high risks first, and name each repository whose audit failed.
    check: test -s summary.md
    save: [summary.md]
