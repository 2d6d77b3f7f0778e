{{- define "graylink.labels" -}}
app.kubernetes.io/name: graylink
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "graylink.image" -}}
{{ required "set image to one built from graylink's Dockerfile" .Values.image | quote }}
{{- end }}

{{- define "graylink.volumes" -}}
- name: config
  configMap:
    name: {{ .Release.Name }}-config
- name: token
  secret:
    secretName: {{ .Values.tokenSecret | quote }}
{{- end }}
