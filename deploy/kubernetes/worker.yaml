# Drillyard's workers. They never call the Kubernetes API, so they get no token.
# Make the Secret `drillyard` (DRILLYARD_DATABASE_URL, DRILLYARD_INJECTOR_TOKEN) and the ConfigMap
# `drillyard-targets` (target.yaml) first, and set the image that you built from the Dockerfile.
apiVersion: apps/v1
kind: Deployment
metadata: {name: drillyard-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app: drillyard-worker}
  template:
    metadata:
      labels: {app: drillyard-worker}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: drillyard:0.2.0
          args: [worker, --target, /etc/drillyard/target.yaml, --health, "0.0.0.0:8080"]
          env:
            - {name: TEMPORAL_ADDRESS, value: "temporal-frontend:7233"}
          envFrom:
            - secretRef: {name: drillyard}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            initialDelaySeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/drillyard}
            - {name: scratch, mountPath: /tmp}
            - {name: targets, mountPath: /etc/drillyard, readOnly: true}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - name: targets
          configMap: {name: drillyard-targets}
