{{- if .Values.hub.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "paddock.labels" (list . "hub") | nindent 4 }}
spec:
  selector: {{- include "paddock.labels" (list . "hub") | nindent 4 }}
  ports:
    - {name: http, port: 7420, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "paddock.labels" (list . "hub") | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.hub.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.hub.storage }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-hub
  labels: {{- include "paddock.labels" (list . "hub") | nindent 4 }}
spec:
  # A store has one hub. Running calls carry on while it is replaced.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "paddock.labels" (list . "hub") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "paddock.labels" (list . "hub") | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-worker
      automountServiceAccountToken: false
      {{- include "paddock.podSecurity" . | nindent 6 }}
      containers:
        - name: hub
          image: {{ include "paddock.image" . }}
          command: [paddock, serve]
          args:
            - --listen=0.0.0.0:7420
            - --allow-plaintext
            - --public-url=http://{{ .Release.Name }}-hub.{{ .Release.Namespace }}.svc:7420
            - --data-dir=/var/lib/paddock/hub
            - --bootstrap-keys-file=/etc/paddock/keys/bootstrap
            {{- range .Values.hub.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7420}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.hub.resources }}
          {{- include "paddock.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/paddock}
            - {name: keys, mountPath: /etc/paddock/keys, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}-hub}
        - name: keys
          secret: {secretName: {{ include "paddock.keys" . }}}
{{- end }}
