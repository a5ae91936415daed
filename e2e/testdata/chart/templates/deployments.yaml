{{- range .Values.deployments }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ . }}
spec:
  replicas: 2
  selector: {matchLabels: {app: {{ . }}}}
  template:
    metadata:
      labels: {app: {{ . }}}
      {{- if $.Values.password }}
      annotations:
        checksum/secret: {{ include (print $.Template.BasePath "/secret.yaml") $ | sha256sum }}
      {{- end }}
    spec:
      {{- if $.Values.verbs }}
      serviceAccountName: shop
      {{- end }}
      {{- if $.Values.claim }}
      volumes: [{name: files, persistentVolumeClaim: {claimName: files}}]
      {{- end }}
      containers:
        - name: shop
          image: {{ $.Values.image }}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 1}
          {{- if $.Values.password }}
          envFrom: [{secretRef: {name: till}}]
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ . }}
spec:
  selector: {app: {{ . }}}
  ports: [{name: http, port: 80, targetPort: http}]
{{- end }}
