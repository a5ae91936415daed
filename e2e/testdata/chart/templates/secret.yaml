{{- if .Values.password }}
apiVersion: v1
kind: Secret
metadata:
  name: till
data:
  PASSWORD: {{ b64enc .Values.password }}
stringData:
  ERROR_RATE: {{ quote .Values.errorRate }}
{{- end }}
