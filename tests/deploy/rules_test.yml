rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: one API process is enough
    interval: 1m
    input_series:
      - {series: 'cellwatch_store_up{instance="a"}', values: 1x2 stale}
      - {series: 'cellwatch_store_up{instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 11m, alertname: CellwatchDown}
      - eval_time: 12m
        alertname: CellwatchDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No cellwatch API answers Prometheus}

  - name: the store
    interval: 1m
    input_series:
      - {series: cellwatch_store_up, values: 1 0 1 1 0x5}
      - {series: cellwatch_store_fullness_ratio, values: 0.7x9 0.85x9}
    alert_rule_test:
      - {eval_time: 5m, alertname: CellwatchStoreDown}
      - eval_time: 6m
        alertname: CellwatchStoreDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: cellwatch cannot reach its store}
      - {eval_time: 14m, alertname: CellwatchStoreNearlyFull}
      - eval_time: 15m
        alertname: CellwatchStoreNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "cellwatch's store is nearly full, and will soon refuse records"}

  - name: idle, a long backfill, and then a stall
    interval: 1m
    input_series:
      - {series: cellwatch_workers, values: 1x60}
      - {series: cellwatch_backlog_records, values: 0x14 9000-400x19 1400+10x25}
    alert_rule_test:
      - {eval_time: 15m, alertname: CellwatchWorkerStalled}
      - {eval_time: 34m, alertname: CellwatchWorkerStalled}
      - eval_time: 45m
        alertname: CellwatchWorkerStalled
        exp_alerts: &stalled
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "cellwatch has no worker, or its backlog is not shrinking"}

  - name: no worker and nothing to do
    interval: 1m
    input_series:
      - {series: cellwatch_workers, values: 0x10}
      - {series: cellwatch_backlog_records, values: 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: CellwatchWorkerStalled, exp_alerts: *stalled}

  - name: a few failures, and then no end of them
    interval: 1m
    input_series:
      - {series: 'cellwatch_role_failures_total{role="history"}', values: 0 3x19 30+30x14}
    alert_rule_test:
      - {eval_time: 20m, alertname: CellwatchRoleFailing}
      - eval_time: 33m
        alertname: CellwatchRoleFailing
        exp_alerts:
          - exp_labels: {severity: warning, role: history}
            exp_annotations: {summary: "cellwatch keeps failing at: history"}

  - name: records set aside, long ago and now
    interval: 1m
    input_series:
      - {series: cellwatch_records_set_aside_total, values: 7x9 9x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: CellwatchRecordsSetAside}
      - eval_time: 10m
        alertname: CellwatchRecordsSetAside
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: cellwatch could not score some records}

  - name: silence is measured in each group's own periods
    interval: 1m
    input_series:
      - {series: 'cellwatch_data_clock_moved_timestamp_seconds{group="lte"}', values: 0x60}
      - {series: 'cellwatch_period_seconds{group="lte"}', values: 900x60}
      - {series: 'cellwatch_data_clock_moved_timestamp_seconds{group="hourly"}', values: 0x60}
      - {series: 'cellwatch_period_seconds{group="hourly"}', values: 3600x60}
    alert_rule_test:
      - {eval_time: 50m, alertname: CellwatchFeedSilent}
      - eval_time: 51m
        alertname: CellwatchFeedSilent
        exp_alerts:
          - exp_labels: {severity: warning, group: lte}
            exp_annotations: {summary: lte has not reached a new period for three periods}

  - name: a stuck queue, failing repeats, and a blip
    interval: 1m
    input_series:
      - {series: 'cellwatch_receiver_pending{receiver="stuck"}', values: 0 2x10}
      - {series: 'cellwatch_receiver_pending{receiver="blip"}', values: 0 1 0x9}
      - {series: 'cellwatch_deliveries_total{receiver="blip", outcome="failed"}', values: 0 3x10}
      - {series: 'cellwatch_deliveries_total{receiver="am", outcome="failed"}', values: 0+2x11}
      - {series: 'cellwatch_deliveries_total{receiver="stuck", outcome="dropped"}', values: 0x9 1}
    alert_rule_test:
      - {eval_time: 5m, alertname: CellwatchDeliveriesFailing}
      - eval_time: 6m
        alertname: CellwatchDeliveriesFailing
        exp_alerts:
          - exp_labels: {severity: critical, receiver: stuck}
            exp_annotations: {summary: cellwatch is not getting through to stuck}
          - exp_labels: {severity: critical, receiver: am}
            exp_annotations: {summary: cellwatch is not getting through to am}
      - {eval_time: 9m, alertname: CellwatchDeliveriesDropped}
      - eval_time: 10m
        alertname: CellwatchDeliveriesDropped
        exp_alerts:
          - exp_labels: {severity: warning, receiver: stuck}
            exp_annotations: {summary: cellwatch dropped messages for stuck}

  - name: no model, and then one
    interval: 1m
    input_series:
      - {series: cellwatch_model_active, values: 0x69 1x9}
    alert_rule_test:
      - eval_time: 1h
        alertname: CellwatchNoModel
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "cellwatch has no model, so it detects nothing"}
      - {eval_time: 70m, alertname: CellwatchNoModel}

  - name: a model that turns three weeks old at minute 10, and is replaced at minute 80
    interval: 1m
    input_series:
      - {series: 'cellwatch_model_trained_timestamp_seconds{version="old"}', values: -1813800x79 stale}
      - {series: 'cellwatch_model_trained_timestamp_seconds{version="new"}', values: _x80 4800}
    alert_rule_test:
      - {eval_time: 70m, alertname: CellwatchModelStale}
      - eval_time: 71m
        alertname: CellwatchModelStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: cellwatch's model is more than three weeks old}
      - {eval_time: 80m, alertname: CellwatchModelStale}
