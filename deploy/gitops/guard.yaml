# For Kubernetes 1.30 to 1.35. The watcher keeps an opted-in Deployment paused between releases, and this keeps others from
# resuming it, and from changing its template while a promotion has it resumed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: serin-guard}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector: {matchLabels: {serin.dev/canary: auto}}
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
  matchConditions:
    # The selector also matches a write that takes the label off.
    - name: opted-in
      expression: object.metadata.?labels[?'serin.dev/canary'].orValue('') == 'auto'
    - name: not-by-serin
      expression: "!(request.options.?fieldManager.orValue('') in ['serin', 'serin-hold'])"
  variables:
    - name: goesOut
      expression: request.operation == 'UPDATE' && !object.spec.?paused.orValue(false)
  validations:
    - expression: "!(request.dryRun && request.options.?fieldManager.orValue('') == 'serin-probe')"
      message: This is how the watcher sees that the policy applies.
    - expression: "!(variables.goesOut && oldObject.spec.?paused.orValue(false))"
      message: >-
        Only Serin resumes this Deployment, once its template has passed a canary. Leave spec.paused out of the manifest.
        To release with no canary, set the label serin.dev/canary=skip.
    - expression: "!(variables.goesOut && object.spec.template != oldObject.spec.template)"
      message: >-
        This template would go out with no canary, as the Deployment is not paused: it is being promoted, or has just opted in.
        Apply again once Serin's watcher has paused it. To release with no canary, set the label serin.dev/canary=skip.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: serin-guard}
spec: {policyName: serin-guard, validationActions: [Deny]}
