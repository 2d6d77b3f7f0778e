{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{- include "graylink.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "graylink.labels" . | nindent 4 }}
    app.kubernetes.io/component: agent
  ports:
    - {name: metrics, port: 9478}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "graylink.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "graylink.labels" . | nindent 6 }}
  endpoints:
    # The agents' metrics need no token, so none goes to a node.
    - port: metrics
    - port: http
      authorization:
        credentials: {name: {{ .Values.tokenSecret | quote }}, key: read-token}
{{- end }}
