# An alert of your own becomes a capture when it has the label that alertmanager.yml routes to
# profd. This one uses node_exporter's metrics.
groups:
  - name: capture
    rules:
      - alert: HostCpuHigh
        expr: avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[2m])) < 0.1
        for: 2m # Keep it below alerts.before: an alert's startsAt is the end of this wait.
        labels: {severity: warning, profile: "true"}
        annotations:
          summary: The CPUs of {{ $labels.instance }} are over 90% busy.
