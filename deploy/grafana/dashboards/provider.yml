apiVersion: 1
providers:
  - name: marginserve
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
