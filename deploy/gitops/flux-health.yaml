# A patch for a Flux Kustomization. The rule covers all of its Deployments. Set the timeout above the length of a rollout.
spec:
  wait: true
  timeout: 30m
  healthCheckExprs:
    - apiVersion: apps/v1
      kind: Deployment
      failed: >-
        has(spec.paused) && spec.paused && has(metadata.annotations) && 'serin.dev/status' in metadata.annotations &&
        metadata.annotations['serin.dev/status'] in ['failed', 'refused'] ||
        has(status.conditions) && status.conditions.exists(c, has(c.reason) && c.reason == 'ProgressDeadlineExceeded')
      current: >-
        !(has(spec.paused) && spec.paused && has(metadata.annotations) && 'serin.dev/status' in metadata.annotations &&
          metadata.annotations['serin.dev/status'] in ['waiting', 'running']) &&
        has(status.observedGeneration) && status.observedGeneration >= metadata.generation &&
        (has(status.updatedReplicas) ? status.updatedReplicas : 0) == spec.replicas &&
        (has(status.replicas) ? status.replicas : 0) == spec.replicas &&
        (has(status.availableReplicas) ? status.availableReplicas : 0) == spec.replicas
