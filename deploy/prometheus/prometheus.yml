global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: cellwatch
    authorization:
      credentials_file: /run/secrets/metrics_token
    # A service's name resolves to each of its containers, so scaling needs no change here.
    dns_sd_configs:
      - names: [api, worker, notifier, trainer]
        type: A
        port: 8000
        refresh_interval: 15s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
