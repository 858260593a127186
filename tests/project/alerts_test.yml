rule_files: [../../deploy/alerts.yml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="marginserve"}', values: 1x20}
      - {series: marginserve_models_loaded, values: 2x20}
      - {series: 'marginserve_requests_total{route="/predict",status="200"}', values: 0+1000x20}
      - {series: 'marginserve_requests_total{route="/predict",status="500"}', values: 0+1x20}
      - {series: 'marginserve_requests_total{route="unmatched",status="404"}', values: 0+1000x20}
      - {series: 'marginserve_request_duration_seconds_bucket{route="/predict",le="0.1"}', values: 0+1000x20}
      - {series: 'marginserve_request_duration_seconds_bucket{route="/predict",le="+Inf"}', values: 0+1001x20}
      - {series: 'marginserve_model_load_error{model="m"}', values: 0x20}
      - {series: 'marginserve_feature_drift{model="m",feature="age"}', values: 0.02x13 0.9 0.9 0.02x5}
      - {series: 'marginserve_score_drift{model="m"}', values: 0.02x20}
      - {series: 'marginserve_prediction_log_lines_total{outcome="written"}', values: 0+1000x20}
      - {series: 'marginserve_prediction_log_lines_total{outcome="dropped"}', values: 0 7x19}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 15m, exp_samples: []}
  - name: everything wrong
    interval: 1m
    input_series:
      - {series: 'up{job="marginserve"}', values: 0x20}
      - {series: marginserve_models_loaded, values: 0x20}
      - {series: 'marginserve_requests_total{route="/predict",status="200"}', values: 0+100x20}
      - {series: 'marginserve_requests_total{route="/predict",status="503"}', values: 0+5x20}
      - {series: 'marginserve_requests_total{route="/v2/models/<name>/infer",status="422"}', values: 0+20x20}
      - {series: 'marginserve_request_duration_seconds_bucket{route="/predict",le="0.25"}', values: 0+90x20}
      - {series: 'marginserve_request_duration_seconds_bucket{route="/predict",le="1"}', values: 0+100x20}
      - {series: 'marginserve_request_duration_seconds_bucket{route="/predict",le="+Inf"}', values: 0+100x20}
      - {series: 'marginserve_model_load_error{model="m"}', values: 1x20}
      - {series: 'marginserve_feature_drift{model="m",feature="age"}', values: 0.9x20}
      - {series: 'marginserve_score_drift{model="m"}', values: 0.9x20}
      - {series: 'marginserve_prediction_log_lines_total{outcome="dropped"}', values: 0x12 1x7}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MarginserveDown"}', value: 1}
          - {labels: '{alertname="MarginserveNoModel"}', value: 1}
          - {labels: '{alertname="MarginserveServerErrors"}', value: 1}
          - {labels: '{alertname="MarginserveClientErrors"}', value: 1}
          - {labels: '{alertname="MarginserveSlow"}', value: 1}
          - {labels: '{alertname="MarginserveLoadFailed"}', value: 1}
          - {labels: '{alertname="MarginserveFeatureDrift"}', value: 1}
          - {labels: '{alertname="MarginserveScoreDrift"}', value: 1}
          - {labels: '{alertname="MarginservePredictionsNotLogged"}', value: 1}
  - name: a replica leaves DNS
    interval: 1m
    input_series:
      - {series: 'up{job="marginserve",instance="a"}', values: 1x90}
      - {series: 'up{job="marginserve",instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: MarginserveDown, eval_time: 10m, exp_alerts: []}
      - alertname: MarginserveDown
        eval_time: 11m
        exp_alerts: &b-is-down
          - exp_labels: {severity: critical, job: marginserve, instance: b}
            exp_annotations: {summary: b cannot be scraped.}
      - {alertname: MarginserveDown, eval_time: 65m, exp_alerts: *b-is-down}
      - {alertname: MarginserveDown, eval_time: 75m, exp_alerts: []}
  - name: a replica comes back at another address
    interval: 1m
    input_series:
      - {series: 'up{job="marginserve",instance="a"}', values: 1x30}
      - {series: 'up{job="marginserve",instance="b"}', values: 1x9 stale}
      - {series: 'up{job="marginserve",instance="c"}', values: _x15 1x15}
    alert_rule_test:
      - {alertname: MarginserveDown, eval_time: 14m, exp_alerts: *b-is-down}
      - {alertname: MarginserveDown, eval_time: 16m, exp_alerts: []}
  - name: no target is left, for longer than any is remembered
    interval: 1m
    input_series:
      - {series: 'up{job="marginserve",instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - alertname: MarginserveDown
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: critical, job: marginserve}
            exp_annotations: {summary: The service cannot be scraped.}
