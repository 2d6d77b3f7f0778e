{{- if .Values.hub.taintNodes }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "graylink.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "graylink.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "graylink.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-hub}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-hub, namespace: {{ .Release.Namespace }}}
{{- end }}
