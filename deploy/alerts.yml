groups:
  - name: marginserve
    rules:
      - alert: MarginserveDown
        # A stopped container leaves DNS, and then has no `up` at all. It counts as down for an hour, or until there
        # are as many targets as before.
        expr: |
          up{job="marginserve"} == 0
          or absent(up{job="marginserve"})
          or (
            max_over_time(up{job="marginserve"}[1h])
            unless up{job="marginserve"}
            unless on () count(up{job="marginserve"}) >= max_over_time(count(up{job="marginserve"})[1h:])
          )
        for: 1m
        labels: {severity: critical}
        annotations: {summary: '{{ or $labels.instance "The service" }} cannot be scraped.'}
      - alert: MarginserveNoModel
        expr: marginserve_models_loaded == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has no model to serve."}
      - alert: MarginserveServerErrors
        expr: >-
          sum(rate(marginserve_requests_total{route=~".*(predict|infer)", status=~"5.."}[5m]))
          / sum(rate(marginserve_requests_total{route=~".*(predict|infer)"}[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Over 1% of prediction requests fail in the service."}
      - alert: MarginserveClientErrors
        expr: >-
          sum(rate(marginserve_requests_total{route=~".*(predict|infer)", status=~"4.."}[5m]))
          / sum(rate(marginserve_requests_total{route=~".*(predict|infer)"}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of prediction requests are refused."}
      - alert: MarginserveSlow
        expr: >-
          histogram_quantile(0.99, sum by (le)
          (rate(marginserve_request_duration_seconds_bucket{route=~".*(predict|infer)"}[5m]))) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of prediction requests take more than 250 ms."}
      - alert: MarginserveLoadFailed
        expr: max by (model) (marginserve_model_load_error) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A version of {{ $labels.model }} fails to load."}
      - alert: MarginserveFeatureDrift
        expr: max by (model, role, feature) (marginserve_feature_drift) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.feature }} has drifted from what {{ $labels.model }} was trained on."}
      - alert: MarginserveScoreDrift
        expr: max by (model, role) (marginserve_score_drift) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The scores of {{ $labels.model }} have drifted from those of its test rows."}
      - alert: MarginservePredictionsNotLogged
        expr: increase(marginserve_prediction_log_lines_total{outcome="dropped"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is dropping lines of the prediction log."}
