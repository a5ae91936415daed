name: Serin rollout
description: Release a Kubernetes Deployment through a canary, and roll it back if it is bad or the job is cancelled.
inputs:
  deployment:
    description: The Deployment. A file may name it instead.
  image:
    description: The new image, or CONTAINER=IMAGE.
  file:
    description: A Rollout file, or manifests.
  namespace:
    description: The Deployment's namespace.
  cluster:
    description: The cluster of the shared workers, with TEMPORAL_ADDRESS in the environment.
  args:
    description: More flags of `serin rollout`, such as `--hooks skip`, quoted as in a shell. Nothing in them is expanded or run.
outputs:
  id:
    description: The rollout's ID.
    value: ${{ steps.rollout.outputs.id }}
  outcome:
    description: Promoted, failed and so on, in lower case.
    value: ${{ steps.rollout.outputs.outcome }}
  cause:
    description: Why, as one word.
    value: ${{ steps.rollout.outputs.cause }}
  reason:
    description: Why, as a sentence.
    value: ${{ steps.rollout.outputs.reason }}
runs:
  using: composite
  steps:
    - shell: bash
      run: exec "$GITHUB_ACTION_PATH/deploy/ci/install.sh"
    - id: rollout
      shell: bash
      env:
        INPUT_DEPLOYMENT: ${{ inputs.deployment }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_FILE: ${{ inputs.file }}
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_CLUSTER: ${{ inputs.cluster }}
        INPUT_ARGS: ${{ inputs.args }}
      run: exec "$GITHUB_ACTION_PATH/deploy/ci/action.sh" rollout
    - if: cancelled() && steps.rollout.outputs.id != ''
      shell: bash
      env:
        INPUT_ID: ${{ steps.rollout.outputs.id }}
        INPUT_DEPLOYMENT: ${{ steps.rollout.outputs.deployment }}
        INPUT_NAMESPACE: ${{ steps.rollout.outputs.namespace }}
        INPUT_CLUSTER: ${{ inputs.cluster }}
        INPUT_ARGS: ${{ inputs.args }}
      run: exec "$GITHUB_ACTION_PATH/deploy/ci/action.sh" abort
