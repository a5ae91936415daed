# For Kubernetes 1.36 and later. It pauses an opted-in Deployment in the very write that changes its template.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: serin-hold}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    objectSelector: {matchLabels: {serin.dev/canary: auto}}
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
  matchConditions:
    # The selector also matches a write that takes the label off.
    - name: opted-in
      expression: object.metadata.?labels[?'serin.dev/canary'].orValue('') == 'auto'
    - name: not-by-serin
      expression: "!(request.options.?fieldManager.orValue('') in ['serin', 'serin-hold'])"
    # A creation is never held, since it would get no pods. `kubectl rollout` passes while nothing is held.
    - name: probe-or-held-or-new-template
      expression: >-
        request.dryRun && request.options.?fieldManager.orValue('') == 'serin-probe' ||
        request.operation == 'UPDATE' && (
          oldObject.spec.?paused.orValue(false) &&
            oldObject.metadata.?annotations[?'serin.dev/status'].orValue('unprotected') != 'unprotected' ||
          object.spec.template != oldObject.spec.template && request.options.?fieldManager.orValue('') != 'kubectl-rollout')
  variables:
    - name: asked
      expression: object.metadata.?annotations[?'serin.dev/status'].orValue('')
    - name: byPerson
      expression: object.spec.?paused.orValue(false) && variables.asked in ['', 'paused', 'unprotected']
    # A new template must not inherit the verdict on the last one.
    - name: isNew
      expression: >-
        request.options.?fieldManager.orValue('') == 'serin-probe' || object.spec.template != oldObject.spec.template ||
        oldObject.metadata.annotations['serin.dev/status'] == 'paused'
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{paused: true}, metadata: Object.metadata{annotations: {
            'serin.dev/status': variables.byPerson ? 'paused' : variables.isNew ? 'waiting' :
              string(oldObject.metadata.annotations['serin.dev/status']),
            'serin.dev/message': variables.byPerson ? 'Its canary starts once it is resumed' :
              variables.isNew ? 'A new template waits for its canary' :
              string(oldObject.metadata.annotations[?'serin.dev/message'].orValue('')),
            'serin.dev/template': variables.isNew ? '' : string(oldObject.metadata.annotations[?'serin.dev/template'].orValue(''))
          }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: serin-hold}
spec: {policyName: serin-hold}
---
# For an emergency, with no Serin running: the label serin.dev/canary=skip ends a hold.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: serin-skip}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {serin.dev/canary: skip}}
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]
  matchConditions:
    - name: skipped-and-held
      expression: >-
        object.metadata.?labels[?'serin.dev/canary'].orValue('') == 'skip' && object.spec.?paused.orValue(false) &&
        !(object.metadata.?annotations[?'serin.dev/status'].orValue('') in ['', 'paused', 'unprotected'])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'remove', path: '/spec/paused'}] +
          ['serin.dev/status', 'serin.dev/message', 'serin.dev/template'].filter(key, key in object.metadata.annotations)
            .map(key, JSONPatch{op: 'remove', path: '/metadata/annotations/' + jsonpatch.escapeKey(key)})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: serin-skip}
spec: {policyName: serin-skip}
