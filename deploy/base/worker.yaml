apiVersion: apps/v1
kind: Deployment
metadata:
  name: serin
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: serin}
  template:
    metadata:
      labels: {app.kubernetes.io/name: serin}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: serin
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: serin}
      containers:
        - name: worker
          image: serin
          args: [worker, --cluster=$(CLUSTER), --listen=:9090]
          env:
            - {name: OWN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          envFrom:
            - configMapRef: {name: serin}
            # Give it a key: kubectl create secret generic serin --from-literal=SERIN_DATA_KEY="$(openssl rand -base64 32)"
            - secretRef: {name: serin, optional: true}
          ports:
            - {name: monitor, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: serin
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: serin}
