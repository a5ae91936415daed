{{- if .Values.migration }}
apiVersion: v1
kind: Secret
metadata:
  name: database
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-weight: "-1"}
stringData: {DSN: "postgres://shop:0wner-of-tables@db/shop"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate-{{ randAlpha 5 | lower }}
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: {{ quote .Values.migration }}, envFrom: [{secretRef: {name: database}}]}]
{{- end }}
