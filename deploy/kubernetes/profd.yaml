# profd on every node. Push the image built from deploy/Containerfile, and name it below.
apiVersion: v1
kind: Namespace
metadata:
  name: profd
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: profd
  namespace: profd
data:
  profd.toml: |
    [http]
    listen = "0.0.0.0:9464"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profd
  namespace: profd
  labels:
    app.kubernetes.io/name: profd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: profd
  updateStrategy:
    # No surge: a second profd on a node would be refused its state directory.
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: profd
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true # profd refuses to run in a pid namespace of its own.
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical # A node in trouble is when it is needed.
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: profd
          image: profd:0.2.0
          # Only a privileged pod is left in the node's cgroup namespace, so this one goes there.
          command: [nsenter, --target=1, --cgroup, --uts, profd]
          args: [--set, labels.node=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9464}
          securityContext:
            # docs/operations.md says what needs each of these.
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYSLOG, SYS_PTRACE, DAC_OVERRIDE, IPC_LOCK, SYS_NICE,
                    SETUID, SETGID, CHOWN, KILL]
            seccompProfile: {type: RuntimeDefault}
            # The usual profiles forbid reading the processes and files of the node.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            readOnlyRootFilesystem: true
          resources:
            # No CPU limit: throttling would lose samples. sampling.max_cpu_percent bounds it.
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/profd, readOnly: true}
            - {name: state, mountPath: /var/lib/profd}
            - {name: socket, mountPath: /run/profd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: profd}
        - name: state
          hostPath: {path: /var/lib/profd, type: DirectoryOrCreate}
        - name: socket
          emptyDir: {}
        - name: tmp
          emptyDir: {}
