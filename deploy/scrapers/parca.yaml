# Has Parca scrape profd: see docs/fleet.md. Checked against Parca's source, but never run.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: profd
    # Parca asks for this many seconds.
    scrape_interval: 10s
    # A scrape takes the whole interval, and then the time to make the profile.
    scrape_timeout: 20s
    scheme: https
    tls_config:
      ca_file: /etc/parca/profd-ca.pem
    authorization:
      credentials_file: /etc/parca/profd.token
    static_configs:
      - targets: ["web1.example.com:9464", "web2.example.com:9464"]
        # A filter:
        # labels:
        #   __param_unit: api,db
    # process_cpu stays at its defaults. The others are Go's.
    profiling_config:
      pprof_config:
        memory: { enabled: false }
        block: { enabled: false }
        goroutine: { enabled: false }
        mutex: { enabled: false }
