# Critical alerts go to `pager` and the rest to `chat`. Both tell nobody until you fill them in.
route:
  receiver: chat
  # cellwatch has already grouped cells into incidents, so each incident is its own notification.
  group_by: [alertname, incident, receiver]
  group_wait: 5s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: pager
      repeat_interval: 4h

receivers:
  - name: pager
    # pagerduty_configs:
    #   - routing_key: YOUR_INTEGRATION_KEY
    #     description: "{{ .CommonAnnotations.summary }}"

  - name: chat
    # slack_configs:
    #   - api_url: https://hooks.slack.com/services/YOUR/WEBHOOK/PATH
    #     send_resolved: true
    #     title: "{{ .CommonAnnotations.summary }}"
    #     title_link: "{{ .CommonAnnotations.url }}"
    #     text: "{{ .CommonAnnotations.description }}"
