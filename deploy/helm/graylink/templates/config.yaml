apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "graylink.labels" . | nindent 4 }}
data:
  agent.yaml: {{ toYaml .Values.agent.config | quote }}
  hub.yaml: {{ toYaml .Values.hub.config | quote }}
  {{- with .Values.hub.topology }}
  topology: {{ quote . }}
  {{- end }}
