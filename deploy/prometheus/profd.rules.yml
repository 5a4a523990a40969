# Alerts about profd itself. docs/monitoring.md says what to do about each.
groups:
  - name: profd
    rules:
      - alert: ProfdDown
        expr: up{job="profd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} does not answer, so there may be no recording.

      - alert: ProfdNotRecording
        expr: profd_recording == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} runs but has stopped recording.

      - alert: ProfdRestarting
        expr: resets(profd_uptime_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} keeps restarting.

      - alert: ProfdLosingSamples
        expr: |
          rate(profd_lost_records_total{cause="lost_samples"}[5m])
            > ignoring (cause) 0.01 * rate(profd_samples_total[5m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} loses over 1% of its samples.

      - alert: ProfdLosingTracking
        expr: rate(profd_lost_records_total{cause="lost_tracking"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} misses process events, so names may be absent.

      - alert: ProfdReducedFrequency
        expr: profd_sampling_frequency_hertz < profd_sampling_configured_frequency_hertz
        for: 1h
        labels: {severity: info}
        annotations:
          summary: profd on {{ $labels.instance }} samples more slowly than configured.

      - alert: ProfdNotRecordingWaits
        expr: profd_waits_recording == 0 and profd_waits_configured_frequency_hertz > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: profd on {{ $labels.instance }} cannot see waiting threads; `profctl status` says why.

      - alert: ProfdOverCpuLimit
        expr: |
          sum without (part) (rate(profd_unasked_cpu_seconds_total[15m])) / profd_host_cpus
            > 1.2 * (profd_cpu_limit_ratio > 0)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: profd on {{ $labels.instance }} takes more CPU than its limit.

      - alert: ProfdBrokenStacks
        expr: |
          rate(profd_stacks_whole_total[15m]) / rate(profd_stacks_unwound_total[15m]) < 0.5
            and rate(profd_stacks_unwound_total[15m]) > 10
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Most stacks on {{ $labels.instance }} end before their thread's entry.

      - alert: ProfdHistoryDegraded
        expr: profd_history_degraded == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} cannot write its history to disk.

      - alert: ProfdShortHistory
        expr: |
          profd_history_projected_retention_seconds < 0.25 * profd_history_max_age_seconds
            and profd_history_enabled == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: history.disk on {{ $labels.instance }} holds under a quarter of history.max_age.

      - alert: ProfdCaptureFailed
        expr: increase(profd_capture_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} could not keep a capture.

      - alert: ProfdCaptureCommandFailed
        expr: increase(profd_capture_command_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: captures.command failed on {{ $labels.instance }}.

      - alert: ProfdAlertsUndelivered
        expr: |
          sum without (outcome) (increase(profd_alerts_total{outcome=~"refused|failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Alerts sent to {{ $labels.instance }} did not become captures.

      - alert: ProfdTriggerUnsupported
        expr: profd_trigger_supported == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Trigger {{ $labels.trigger }} cannot fire on {{ $labels.instance }}.

      - alert: ProfdCertificateExpiring
        expr: profd_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: server.tls.cert on {{ $labels.instance }} expires within a week.
