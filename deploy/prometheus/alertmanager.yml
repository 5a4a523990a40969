# Sends alerts labelled profile="true" to profd as well as to whoever is on call.
route:
  receiver: on-call
  routes:
    - matchers: ['profile="true"']
      receiver: profd
      group_by: [alertname]
      group_wait: 0s
      group_interval: 30s
      continue: true
    - receiver: on-call

receivers:
  - name: on-call # Your pager goes here.
  - name: profd
    webhook_configs:
      # With more than one host, this is the profd that has alerts.forward.hosts.
      - url: http://127.0.0.1:9464/alertmanager
        send_resolved: false
        max_alerts: 500
        http_config:
          authorization:
            credentials_file: /etc/prometheus/profd.token # The same as profd's http.token_file.
