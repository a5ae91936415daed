apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: serin
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch, delete]}
  # Only `list` is needed, unless the canary gets a Service of its own.
  - {apiGroups: [""], resources: [services], verbs: [get, list, create, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, create, delete]}
  # For reading the pods' own metrics, and for http checks with a path. The second is for where the first is blocked.
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  # For a Prometheus or an http check that is reached as a Service, in that Service's namespace.
  - {apiGroups: [""], resources: [services/proxy], verbs: [get]}
  # For route traffic. Routes are needed in their own namespace, and grants only if that is another one.
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes], verbs: [get, list, watch, patch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [get, list, create, delete]}
  # For the other routers. Leave out those that you do not use. A canary behind nginx gets an Ingress of its own.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]} # takes effect only in a ClusterRole
  - {apiGroups: [elbv2.k8s.aws], resources: [targetgroupbindings], verbs: [list, watch]}
  - {apiGroups: [traefik.io], resources: [ingressroutes, traefikservices], verbs: [get, list, watch, patch]}
  - {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [get, list, watch, patch]}
  # A canary behind a VirtualService gets copies of those that stable has.
  - {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [get, list, create, delete]}
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies, peerauthentications, requestauthentications]
    verbs: [get, list, create, delete]
  # To mark a template that fails its bake.
  # For held Deployments: to remove the status that their controller copies, and the pods of a promotion that fails.
  - {apiGroups: [apps], resources: [replicasets], verbs: [patch, delete]}
  # For reading serin-defaults, and for releasing ConfigMaps. The two lists tell who else uses one.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch, delete]}
  - {apiGroups: [apps, batch], resources: [statefulsets, cronjobs], verbs: [list]}
  # For the Job by which an unwatched canary expires, for job checks, and for scaling a Job.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  # For `serin scale` and `serin hpa`. A custom resource needs the same.
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments/scale, replicasets/scale, statefulsets/scale], verbs: [get, patch]}
  - {apiGroups: [""], resources: [replicationcontrollers/scale], verbs: [get, patch]}
  # Optional: docs/permissions.md says what is lost without each.
  - {apiGroups: [""], resources: [pods], verbs: [create]} # only as a dry run
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
  - {apiGroups: [""], resources: [pods/log, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]} # takes effect only in a ClusterRole, as in ../cluster
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [monitoring.coreos.com], resources: [podmonitors, servicemonitors], verbs: [list]}
  - {apiGroups: [networking.istio.io, extensions.istio.io], resources: [envoyfilters, sidecars, wasmplugins], verbs: [list]}
  - {apiGroups: [policy.linkerd.io], resources: [servers], verbs: [list]}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies], verbs: [list]}
  - {apiGroups: [projectcalico.org, crd.projectcalico.org], resources: [networkpolicies, globalnetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.gke.io], resources: [gcpbackendpolicies, healthcheckpolicies], verbs: [list]}
  - {apiGroups: [gateway.k8s.aws], resources: [targetgroupconfigurations], verbs: [list]}
  - apiGroups: [gateway.envoyproxy.io]
    resources: [securitypolicies, backendtrafficpolicies, clienttrafficpolicies, envoyextensionpolicies, envoypatchpolicies]
    verbs: [list]
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [backendtlspolicies], verbs: [list]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
