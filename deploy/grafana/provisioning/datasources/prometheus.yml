apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus # The dashboards name this.
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
