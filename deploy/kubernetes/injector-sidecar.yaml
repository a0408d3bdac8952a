# An injector beside one copy of your service, here called `shop`, which reaches its links at 127.0.0.1.
# The Secret `drillyard-injector-tls` has the certificate that the target's `injector.ca_file` vouches for.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      serviceAccountName: drillyard-injector
      # The token is mounted in the injector alone.
      automountServiceAccountToken: false
      # For faults on a `pidfile` process of the same user. Links do not need it.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # With this policy it starts before the service, and stops after it.
        - name: injector
          restartPolicy: Always
          image: drillyard:0.2.0
          args:
            - injector
            - --target=/etc/drillyard/target.yaml
            - --listen=0.0.0.0:7070
            - --tls-cert=/etc/tls/tls.crt
            - --tls-key=/etc/tls/tls.key
          env:
            - name: DRILLYARD_INJECTOR_TOKEN
              valueFrom:
                secretKeyRef: {name: drillyard, key: DRILLYARD_INJECTOR_TOKEN}
          startupProbe:
            tcpSocket: {port: 7070}
            periodSeconds: 1
            failureThreshold: 60
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The undo journal outlasts a restart of the container, but not of the pod.
            - {name: home, mountPath: /var/lib/drillyard}
            - {name: scratch, mountPath: /tmp}
            - {name: targets, mountPath: /etc/drillyard, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: shop
          image: shop:1.0
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - name: targets
          configMap: {name: drillyard-targets}
        - name: tls
          secret: {secretName: drillyard-injector-tls}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
---
apiVersion: v1
kind: Service
metadata: {name: drillyard-injector}
spec:
  selector: {app: shop}
  # A drill must be able to reach the injector while the service is unhealthy.
  publishNotReadyAddresses: true
  ports: [{port: 7070}]
