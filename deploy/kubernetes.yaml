# Two replicas on your own PostgreSQL. Set the image and create the Secret `draftwire` first: see docs/operating/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: draftwire
data:
  draftwire.yaml: |
    providers:
      main:
        type: openai_compatible
        api_key: ${OPENAI_API_KEY}
        model: gpt-5.6-luna
    agents:
      default:
        provider: main
        tools: [current_time]
    channels:
      web: # the readiness probe asks for this channel
      telegram:
        token: ${TELEGRAM_BOT_TOKEN}
        allow_from: [] # user ids; the bot tells you yours
    recovery:
      shutdown_grace_s: 20
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: draftwire
spec:
  replicas: 2
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: draftwire}
  template:
    metadata:
      labels: {app.kubernetes.io/name: draftwire}
    spec:
      # The preStop sleep, recovery.shutdown_grace_s, 10 s for the next owner to listen, and 5 s to close.
      terminationGracePeriodSeconds: 40
      # Otherwise the Service below sets DRAFTWIRE_PORT to tcp://address:8080.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: draftwire}
      containers:
        - name: draftwire
          image: registry.example.org/draftwire:0.1.0
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: draftwire}
          env:
            # Named, so that a pod cannot start without it: two replicas on SQLite would both answer.
            - name: DRAFTWIRE_STORAGE_URL
              valueFrom:
                secretKeyRef: {name: draftwire, key: DRAFTWIRE_STORAGE_URL}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # The web channel needs only the store. Plain /readyz fails with any one platform,
          # which would cut off every channel's webhooks and stall rollouts.
          readinessProbe:
            httpGet: {path: "/readyz?channel=web", port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 6 # outlasts the hand-over of that channel to another replica
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has stopped sending webhooks here
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath: such a mount never sees an update.
            - {name: config, mountPath: /config, readOnly: true}
            - {name: home, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: draftwire}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: draftwire
spec:
  selector: {app.kubernetes.io/name: draftwire}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: draftwire
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: draftwire}
