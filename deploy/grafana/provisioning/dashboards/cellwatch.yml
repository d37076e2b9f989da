apiVersion: 1
providers:
  - name: cellwatch
    type: file
    folder: cellwatch
    options:
      path: /etc/grafana/dashboards
