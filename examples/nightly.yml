# yaml-language-server: $schema=../docs/workflow.schema.json
#
#   seams secret set PUSH_TOKEN
#   seams workflow apply examples/nightly.yml
name: nightly
description: An agent updates the dependencies, and a person approves the push.
schedule: {cron: "0 2 * * *", tz: Europe/Berlin}
inputs: {repo: "https://git.example/app.git", branch: main, test: make test}
defaults: {timeout: 2h, strict: true}

steps:
  clone:
    run: git clone --quiet --branch "$INPUT_BRANCH" -- "$INPUT_REPO" .
    retries: 2
    save: ["**"]

  # Only a patch leaves the agent's folder, so nothing that it does to .git can run beside the token.
  update:
    ask: Update the dependencies of this checkout of {{ inputs.branch }}, and fix what breaks. Do not commit.
    fetch: [clone]
    network: true
    check: sh -c "$INPUT_TEST" && git add --all -- . ':!changes.patch' && git diff --cached --binary >changes.patch
    save: [changes.patch]

  review:
    run: cat changes.patch
    fetch: [update]

  gate:
    approve: Push tonight's changes to {{ inputs.branch }}? The output of the step `review` shows them.
    after: [review]
    timeout: 12h

  push:
    run: |
      test -s changes.patch || exit 0
      git apply --cached changes.patch
      git -c user.name=Seams -c user.email=seams@localhost commit --quiet --message "Update the dependencies"
      git -c credential.helper='!f() { echo username=seams; echo "password=$PUSH_TOKEN"; }; f' push --quiet
    after: [gate]
    fetch: [clone, update]
    secrets: [PUSH_TOKEN]
