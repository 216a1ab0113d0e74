# Runs `kcompat trace` on every node. docs/deploy.md says how to push the image and apply this.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kcompat
  labels:
    app.kubernetes.io/name: kcompat
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kcompat
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kcompat
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9879"
    spec:
      # For the node's name, its interfaces and its RDMA devices. Callers are described in the
      # kernel, so hostPID is not needed.
      hostNetwork: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: kcompat
          image: localhost/kcompat:0.1.0
          args: [trace, --log-resets, -o, /var/lib/kcompat/, --metrics, "0.0.0.0:9879"]
          env:
            - {name: KCOMPAT_CACHE, value: /var/cache/kcompat}
          ports:
            - {name: metrics, containerPort: 9879}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Debian and Ubuntu need SYS_ADMIN for kprobes, and Linux before 5.11 SYS_RESOURCE.
              add: [BPF, PERFMON, SYS_ADMIN, SYS_RESOURCE]
            # SELinux forbids eBPF to the usual type of containers.
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: recordings, mountPath: /var/lib/kcompat}
            - {name: cache, mountPath: /var/cache/kcompat}
            - {name: boot, mountPath: /boot, readOnly: true}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
      volumes:
        - name: recordings
          hostPath: {path: /var/lib/kcompat, type: DirectoryOrCreate}
        - name: cache
          emptyDir: {}
        # For the kernel's config.
        - name: boot
          hostPath: {path: /boot}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing}
