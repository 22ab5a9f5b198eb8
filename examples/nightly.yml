# yaml-language-server: $schema=../docs/workflow.schema.json
#
#   seams secret set READ_TOKEN
#   seams secret set PUSH_TOKEN
#   seams workflow apply examples/nightly.yml
name: nightly
description: An agent updates the dependencies, and a person approves the push.
schedule: {cron: "0 2 * * *", tz: Europe/Berlin}
inputs: {repo: "https://git.example/app.git", branch: main, test: make test}
defaults: {timeout: 2h, strict: true}

steps:
  update:
    ask: Update the dependencies of this checkout of {{ inputs.branch }}, and fix what breaks.
    repo: "{{ inputs.repo }}"
    ref: "{{ inputs.branch }}"
    repo_secret: READ_TOKEN
    network: true
    check: sh -c "$INPUT_TEST"

  approve:
    approve: Push tonight's changes to {{ inputs.branch }}?
    show: [update]
    timeout: 12h

  # No hook or setting of the agent's crosses over. The reset drops its commits too, so only what was shown is pushed.
  push:
    start_from: update
    after: [approve]
    secrets: [PUSH_TOKEN]
    run: |
      git reset --quiet "$SEAMS_COMMIT"
      git add --all
      git diff --cached --quiet && exit 0
      git -c user.name=Seams -c user.email=seams@localhost commit --quiet --message "Update the dependencies"
      git -c credential.helper='!f() { echo username=x-access-token; echo "password=$PUSH_TOKEN"; }; f' \
        push --quiet origin "HEAD:refs/heads/$INPUT_BRANCH"
