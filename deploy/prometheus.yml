global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: marginserve
    authorization:
      credentials_file: /tmp/api-key
    static_configs:
      - targets: ["service:8000"]
    # The name has an address for each replica, so each is scraped directly and never through the proxy.
    dns_sd_configs:
      - {names: [replica], type: A, port: 8000, refresh_interval: 15s}
