apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{- include "graylink.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "graylink.labels" . | nindent 6 }}
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels: {{- include "graylink.labels" . | nindent 8 }}
        app.kubernetes.io/component: agent
      annotations:
        checksum/config: {{ toYaml .Values.agent.config | sha256sum }}
    spec:
      # The NICs and their addresses are the host's, and so are the processes that use them.
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      containers:
        - name: agent
          image: {{ include "graylink.image" . }}
          args:
            - agent
            - --config.file=/etc/graylink/agent.yaml
            - --token-file=/run/token/token
            - --hub=http://{{ .Release.Name }}-hub.{{ .Release.Namespace }}.svc:9477
            - --name=$(NODE_NAME)
            - --spool.file=/var/lib/graylink/spool.db
            - --web.listen-address=:9478
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 9478}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            # Kubernetes gives capabilities to root alone. The agent drops those it does not need.
            runAsUser: 0
            privileged: {{ .Values.agent.privileged }}
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [IPC_LOCK, NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: config, mountPath: /etc/graylink}
            - {name: token, mountPath: /run/token}
            - {name: state, mountPath: /var/lib/graylink}
            - {name: samples, mountPath: /dev/shm}
      volumes: {{- include "graylink.volumes" . | nindent 8 }}
        - {name: state, emptyDir: {}}
        - {name: samples, hostPath: {path: /dev/shm}}
