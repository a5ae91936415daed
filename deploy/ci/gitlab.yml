# Include this file, extend .serin, and set the variables. The job's image needs serin and a shell.
#   SERIN_DEPLOYMENT, SERIN_IMAGE
#   SERIN_WHERE: what every command needs to find the Deployment, such as --cluster eu -n prod
#   SERIN_ARGS: more flags of `serin rollout`
# They have no defaults here, which would beat those at the top of your file.
.serin:
  # A job that runs into its own timeout skips after_script, so the script's comes first. For a longer rollout, raise both.
  timeout: 1h
  variables:
    RUNNER_SCRIPT_TIMEOUT: 52m
  resource_group: serin-$SERIN_DEPLOYMENT
  script:
    # --detach returns the ID at once, so that after_script can abort a cancelled job. `serin watch` then waits for the verdict.
    # Serin objects to --detach where CI is set, since it cannot know that the job goes on to watch.
    - CI='' serin rollout "$SERIN_DEPLOYMENT" --image "$SERIN_IMAGE" ${SERIN_WHERE:-} ${SERIN_ARGS:-} --detach -o json > serin.json || code=$?
    - sed -n 's/^  "id":.*"\(.*\)",$/\1/p' serin.json > serin.id
    - if [ -n "${code:-}" ]; then cat serin.json; exit "$code"; fi
    - serin watch "$SERIN_DEPLOYMENT" ${SERIN_WHERE:-} --id "$(cat serin.id)"
  after_script:
    - '[ -s serin.id ] || exit 0'
    - set -- "$SERIN_DEPLOYMENT" ${SERIN_WHERE:-} --id "$(cat serin.id)"
    - if [ "$CI_JOB_STATUS" = canceled ] || [ "$CI_JOB_STATUS" = timedout ]; then serin abort "$@" || true; fi
    - serin report "$@" > serin-report.html
    - serin report "$@" --format junit > serin-report.xml
  artifacts:
    when: always
    paths: [serin-report.html]
    reports:
      junit: serin-report.xml
