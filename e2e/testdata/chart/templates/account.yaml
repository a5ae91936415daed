{{- if .Values.verbs }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
  labels: {verbs: {{ join "-" .Values.verbs }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shop
rules: [{apiGroups: [""], resources: [configmaps], verbs: {{ toJson .Values.verbs }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop}
subjects: [{kind: ServiceAccount, name: shop, namespace: {{ .Release.Namespace }}}]
{{- end }}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: files
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Mi}}}
{{- end }}
