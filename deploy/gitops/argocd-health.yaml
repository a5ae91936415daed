# A patch for the ConfigMap argocd-cm. It replaces Argo CD's check of every Deployment, so it also judges those that have not opted in.
data:
  resource.customizations.health.apps_Deployment: |
    local marks = obj.metadata.annotations or {}
    local status = obj.status or {}
    local word = marks["serin.dev/status"]
    local held = obj.spec.paused and word ~= nil and word ~= "paused" and word ~= "unprotected"
    local message = marks["serin.dev/message"] or ""

    if held and (word == "failed" or word == "refused") then
      return {status = "Degraded", message = message}
    elseif held and word == "verified" or obj.spec.paused and not held then
      return {status = "Suspended", message = "The Deployment is paused"}
    elseif held and word ~= "idle" then
      return {status = "Progressing", message = message}
    elseif (status.observedGeneration or 0) < (obj.metadata.generation or 0) then
      return {status = "Progressing", message = "Its controller has not seen the last change"}
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Progressing" and condition.reason == "ProgressDeadlineExceeded" then
        return {status = "Degraded", message = "It has passed its progress deadline"}
      end
    end
    local updated = status.updatedReplicas or 0
    if updated < (obj.spec.replicas or 0) or updated < (status.replicas or 0) or (status.availableReplicas or 0) < updated then
      return {status = "Progressing", message = "Not all of its pods are new and available"}
    end
    return {status = "Healthy", message = ""}
