{{- if and .Values.controller.sessionToken (int .Values.controller.warmIdle) }}
{{- fail "`controller.sessionToken` needs `controller.warmIdle` 0; warm workers get a join token anyway" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hooks
  labels: {{- include "paddock.labels" (list . "controller") | nindent 4 }}
data:
  spawn.sh: {{ .Files.Get "hooks/spawn.sh" | quote }}
  teardown.sh: {{ .Files.Get "hooks/teardown.sh" | quote }}
  pod.yaml: {{ include "paddock.workerPod" . | quote }}
  {{- if .Values.hibernation.enabled }}
  volume.yaml: {{ include "paddock.workerVolume" . | quote }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-controller
  labels: {{- include "paddock.labels" (list . "controller") | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  # Two controllers with different warm targets would undo each other's work.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "paddock.labels" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "paddock.labels" (list . "controller") | nindent 8 }}
      {{- include "paddock.scrape" . | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-controller
      {{- include "paddock.podSecurity" . | nindent 6 }}
      initContainers:
        # Waits for the hub, and sets the pool's wake window.
        - name: pool
          image: {{ include "paddock.image" . }}
          command: [sh, -c, 'until paddock pools create "$@"; do sleep 2; done', sh]
          args:
            - {{ quote .Values.pool }}
            - --wake-timeout={{ ternary (int .Values.hibernation.wakeWindowSeconds) 0 .Values.hibernation.enabled }}
            {{- with .Values.controller.repository }}
            - {{ printf "--repo=%s" . | quote }}
            {{- end }}
          env: {{- include "paddock.controllerEnv" . | nindent 12 }}
          {{- include "paddock.containerSecurity" . | nindent 10 }}
          volumeMounts: {{- include "paddock.caMount" . | nindent 12 }}
      containers:
        - name: controller
          image: {{ include "paddock.image" . }}
          command: [controller]
          args:
            - {{ printf "--pool=%v" .Values.pool | quote }}
            - --spawn=/etc/paddock/hooks/spawn.sh
            - --teardown=/etc/paddock/hooks/teardown.sh
            - --max-workers={{ int .Values.controller.maxWorkers }}
            - --spawn-timeout={{ int .Values.controller.spawnTimeoutSeconds }}
            - --management-addr={{ .Values.listenAddress }}:8080
            {{- if .Values.controller.sessionToken }}
            - --session-token
            {{- else }}
            - --warm-idle={{ int .Values.controller.warmIdle }}
            {{- end }}
            {{- with .Values.controller.repository }}
            - {{ printf "--repository=%s" . | quote }}
            {{- end }}
          env: {{- include "paddock.controllerEnv" . | nindent 12 }}
          ports:
            - {name: management, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: management}
          livenessProbe:
            httpGet: {path: /healthz, port: management}
            timeoutSeconds: 5
          resources: {{ toJson .Values.controller.resources }}
          {{- include "paddock.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: hooks, mountPath: /etc/paddock/hooks, readOnly: true}
            - {name: home, mountPath: /home/paddock}
            {{- include "paddock.caMount" . | nindent 12 }}
      volumes:
        - name: hooks
          configMap: {name: {{ .Release.Name }}-hooks, defaultMode: 0555}
        - {name: home, emptyDir: {}}
        {{- include "paddock.caVolume" . | nindent 8 }}
