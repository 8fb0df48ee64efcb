# holdfast_observed="" leaves out the guards that only observe, whose figures are of what would have happened.
groups:
  - name: holdfast
    rules:
      # The range holds the alert through the probes between open periods.
      - alert: HoldfastCircuitOpen
        expr: max by (holdfast_name, holdfast_circuit) (max_over_time(holdfast_circuit_state{holdfast_state="open",holdfast_observed=""}[5m])) > 0
        annotations:
          summary: "{{ $labels.holdfast_name }} {{ $labels.holdfast_circuit }} is refusing calls"

      # Callers are waiting, and will start to fail when their time is up.
      - alert: HoldfastCallsHeld
        expr: max by (holdfast_name) (holdfast_hold_circuits{holdfast_observed=""}) > 0
        for: 15s
        annotations:
          summary: "Calls are waiting for {{ $labels.holdfast_name }}, which is down"

      # One sample is enough, so this also fires for a job that has exited.
      - alert: HoldfastJobGaveUp
        expr: time() - max by (holdfast_name) (max_over_time(holdfast_last_give_up_seconds[1h])) < 3600
        annotations:
          summary: "{{ $labels.holdfast_name }} gave up"

      # For policies with no breaker, such as Stripe's.
      - alert: HoldfastCallsFailing
        expr: |
          sum by (holdfast_name) (rate(holdfast_calls_total{holdfast_outcome="failure",holdfast_observed=""}[5m]))
            / sum by (holdfast_name) (rate(holdfast_calls_total{holdfast_outcome=~"success|failure",holdfast_observed=""}[5m])) > 0.2
        for: 5m
        annotations:
          summary: "Over a fifth of calls to {{ $labels.holdfast_name }} fail"

      # A 429 is no failure, so no rule above sees a vendor that gives nothing else.
      - alert: HoldfastThrottled
        expr: |
          sum by (holdfast_name) (rate(http_client_request_duration_seconds_count{http_response_status_code="429"}[5m]))
            / sum by (holdfast_name) (rate(http_client_request_duration_seconds_count[5m])) > 0.5
        for: 5m
        annotations:
          summary: "{{ $labels.holdfast_name }} answers most attempts with 429"
