apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "graylink.labels" . | nindent 4 }}
spec:
  selector: {{- include "graylink.labels" . | nindent 4 }}
    app.kubernetes.io/component: hub
  ports:
    - {name: http, port: 9477}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "graylink.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-hub
  selector:
    matchLabels: {{- include "graylink.labels" . | nindent 6 }}
      app.kubernetes.io/component: hub
  template:
    metadata:
      labels: {{- include "graylink.labels" . | nindent 8 }}
        app.kubernetes.io/component: hub
      annotations:
        checksum/config: {{ toYaml .Values.hub | sha256sum }}
    spec:
      automountServiceAccountToken: {{ .Values.hub.taintNodes }}
      {{- if .Values.hub.taintNodes }}
      serviceAccountName: {{ .Release.Name }}-hub
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: {{ include "graylink.image" . }}
          args:
            - hub
            - --config.file=/etc/graylink/hub.yaml
            - --token-file=/run/token/token
            - --web.listen-address=:9477
            {{- if .Values.serviceMonitor.enabled }}
            - --read-token-file=/run/token/read-token
            - --web.plain-tokens=read
            {{- end }}
            {{- if .Values.hub.taintNodes }}
            - --act.kubernetes=https://kubernetes.default.svc
            - --act.kubernetes.token-file=/var/run/secrets/kubernetes.io/serviceaccount/token
            - --act.kubernetes.ca-file=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt
            {{- end }}
            {{- if .Values.hub.topology }}
            - --topology=/etc/graylink/topology
            {{- end }}
          env:
            - {name: STATE_DIRECTORY, value: /var/lib/graylink}
            - {name: SQLITE_TMPDIR, value: /var/lib/graylink}
          ports:
            - {name: http, containerPort: 9477}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
          resources: {{ toJson .Values.hub.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/graylink}
            - {name: token, mountPath: /run/token}
            - {name: state, mountPath: /var/lib/graylink}
      volumes: {{- include "graylink.volumes" . | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.hub.storage | quote }}}}
