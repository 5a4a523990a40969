# Prometheus, Alertmanager and profd (http.listen = "127.0.0.1:9464") on one host.
# For a fleet, list each host under targets, or use service discovery.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - "*.rules.yml"

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: profd
    static_configs:
      - targets: ["127.0.0.1:9464"]
