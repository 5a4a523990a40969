# promtool test rules profd.rules.test.yml
# Each alert must fire for the host "bad" and not for "good".
rule_files: [profd.rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="profd",instance="bad"}', values: 0x90}
      - {series: 'up{job="profd",instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: ProfdDown
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, job: profd}
            exp_annotations:
              summary: profd on bad does not answer, so there may be no recording.

  - interval: 1m
    input_series:
      - {series: 'profd_recording{instance="bad"}', values: 0x90}
      - {series: 'profd_recording{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: ProfdNotRecording
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: profd on bad runs but has stopped recording.

  - interval: 1m
    input_series:
      - {series: 'profd_uptime_seconds{instance="bad"}', values: 0+60x70 5 65 5 65 5+60x20}
      - {series: 'profd_uptime_seconds{instance="good"}', values: 0+60x70 5+60x20}
    alert_rule_test:
      - alertname: ProfdRestarting
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: profd on bad keeps restarting.

  - interval: 1m
    input_series:
      - {series: 'profd_lost_records_total{cause="lost_samples",instance="bad"}', values: 0+120x90}
      - {series: 'profd_lost_records_total{cause="lost_samples",instance="good"}', values: 0+30x90}
      - {series: 'profd_samples_total{instance="bad"}', values: 0+6000x90}
      - {series: 'profd_samples_total{instance="good"}', values: 0+6000x90}
    alert_rule_test:
      - alertname: ProfdLosingSamples
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: profd on bad loses over 1% of its samples.

  - interval: 1m
    input_series:
      - {series: 'profd_lost_records_total{cause="lost_tracking",instance="bad"}', values: 0+1x90}
      - {series: 'profd_lost_records_total{cause="lost_tracking",instance="good"}', values: 0x85 500x5}
    alert_rule_test:
      - alertname: ProfdLosingTracking
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, cause: lost_tracking}
            exp_annotations:
              summary: profd on bad misses process events, so names may be absent.

  - interval: 1m
    input_series:
      - {series: 'profd_sampling_frequency_hertz{instance="bad"}', values: 49x90}
      - {series: 'profd_sampling_frequency_hertz{instance="good"}', values: 99x70 49x20}
      - {series: 'profd_sampling_configured_frequency_hertz{instance="bad"}', values: 99x90}
      - {series: 'profd_sampling_configured_frequency_hertz{instance="good"}', values: 99x90}
    alert_rule_test:
      - alertname: ProfdReducedFrequency
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: profd on bad samples more slowly than configured.

  - interval: 1m
    input_series:
      - {series: 'profd_waits_recording{instance="bad"}', values: 0x30}
      - {series: 'profd_waits_recording{instance="off"}', values: 0x30}
      - {series: 'profd_waits_recording{instance="good"}', values: 1x30}
      - {series: 'profd_waits_configured_frequency_hertz{instance="bad"}', values: 9x30}
      - {series: 'profd_waits_configured_frequency_hertz{instance="off"}', values: 0x30}
      - {series: 'profd_waits_configured_frequency_hertz{instance="good"}', values: 9x30}
    alert_rule_test:
      - alertname: ProfdNotRecordingWaits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: profd on bad cannot see waiting threads; `profctl status` says why.

  - interval: 1m
    input_series:
      - {series: 'profd_unasked_cpu_seconds_total{instance="bad",part="samples"}', values: 0+0.9x90}
      - {series: 'profd_unasked_cpu_seconds_total{instance="bad",part="tracking"}', values: 0+0.9x90}
      - {series: 'profd_unasked_cpu_seconds_total{instance="good",part="samples"}', values: 0+1.2x90}
      - {series: 'profd_unasked_cpu_seconds_total{instance="free",part="samples"}', values: 0+9x90}
      - {series: 'profd_host_cpus{instance="bad"}', values: 2x90}
      - {series: 'profd_host_cpus{instance="good"}', values: 2x90}
      - {series: 'profd_host_cpus{instance="free"}', values: 2x90}
      - {series: 'profd_cpu_limit_ratio{instance="bad"}', values: 0.01x90}
      - {series: 'profd_cpu_limit_ratio{instance="good"}', values: 0.01x90}
      - {series: 'profd_cpu_limit_ratio{instance="free"}', values: 0x90}
    alert_rule_test:
      - alertname: ProfdOverCpuLimit
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: profd on bad takes more CPU than its limit.

  - interval: 1m
    input_series:
      - {series: 'profd_stacks_whole_total{instance="bad"}', values: 0+2000x90}
      - {series: 'profd_stacks_whole_total{instance="good"}', values: 0+5900x90}
      - {series: 'profd_stacks_unwound_total{instance="bad"}', values: 0+6000x90}
      - {series: 'profd_stacks_unwound_total{instance="good"}', values: 0+6000x90}
    alert_rule_test:
      - alertname: ProfdBrokenStacks
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: Most stacks on bad end before their thread's entry.

  - interval: 1m
    input_series:
      - {series: 'profd_history_degraded{instance="bad"}', values: 1x90}
      - {series: 'profd_history_degraded{instance="good"}', values: 0x85 1x5}
    alert_rule_test:
      - alertname: ProfdHistoryDegraded
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: profd on bad cannot write its history to disk.

  - interval: 1m
    input_series:
      - {series: 'profd_history_projected_retention_seconds{instance="bad"}', values: 3600x90}
      - {series: 'profd_history_projected_retention_seconds{instance="good"}', values: 80000x90}
      - {series: 'profd_history_max_age_seconds{instance="bad"}', values: 86400x90}
      - {series: 'profd_history_max_age_seconds{instance="good"}', values: 86400x90}
      - {series: 'profd_history_enabled{instance="bad"}', values: 1x90}
      - {series: 'profd_history_enabled{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: ProfdShortHistory
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations:
              summary: history.disk on bad holds under a quarter of history.max_age.

  - interval: 1m
    input_series:
      - {series: 'profd_capture_failures_total{instance="bad"}', values: 0x80 1x10}
      - {series: 'profd_capture_failures_total{instance="good"}', values: 0x10 1x80}
    alert_rule_test:
      - alertname: ProfdCaptureFailed
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: profd on bad could not keep a capture.

  - interval: 1m
    input_series:
      - {series: 'profd_capture_command_failures_total{instance="bad"}', values: 0x80 1x10}
      - {series: 'profd_capture_command_failures_total{instance="good"}', values: 0x10 1x80}
    alert_rule_test:
      - alertname: ProfdCaptureCommandFailed
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: captures.command failed on bad.

  - interval: 1m
    input_series:
      - {series: 'profd_alerts_total{outcome="failed",instance="bad"}', values: 0x80 1x10}
      - {series: 'profd_alerts_total{outcome="failed",instance="good"}', values: 0x90}
      - {series: 'profd_alerts_total{outcome="captured",instance="bad"}', values: 0x90}
      - {series: 'profd_alerts_total{outcome="captured",instance="good"}', values: 0+1x90}
    alert_rule_test:
      - alertname: ProfdAlertsUndelivered
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Alerts sent to bad did not become captures.

  - interval: 1m
    input_series:
      - {series: 'profd_trigger_supported{trigger="psi",instance="bad"}', values: 0x90}
      - {series: 'profd_trigger_supported{trigger="psi",instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: ProfdTriggerUnsupported
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info, trigger: psi}
            exp_annotations:
              summary: Trigger psi cannot fire on bad.

  - interval: 1m
    input_series:
      - {series: 'profd_certificate_expiry_timestamp_seconds{instance="bad"}', values: 500000x90}
      - {series: 'profd_certificate_expiry_timestamp_seconds{instance="good"}', values: 5000000x90}
    alert_rule_test:
      - alertname: ProfdCertificateExpiring
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: server.tls.cert on bad expires within a week.
