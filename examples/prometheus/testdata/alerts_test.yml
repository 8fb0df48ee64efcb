rule_files: [../alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - series: holdfast_hold_circuits{holdfast_name="blip"}
        values: 0 1 0 0 0 0
      - series: holdfast_hold_circuits{holdfast_name="Stripe"}
        values: 0 1 1 1 0 0
    alert_rule_test:
      - {eval_time: 15s, alertname: HoldfastCallsHeld}
      - eval_time: 30s
        alertname: HoldfastCallsHeld
        exp_alerts:
          - exp_labels: {holdfast_name: Stripe}
            exp_annotations: {summary: "Calls are waiting for Stripe, which is down"}
      - {eval_time: 1m, alertname: HoldfastCallsHeld}

  - interval: 1m
    input_series:
      - series: holdfast_circuit_state{holdfast_name="Twilio",holdfast_state="open"}
        values: 0 0 1 0 1 0+0x20
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastCircuitOpen}
      - eval_time: 3m # between two open periods
        alertname: HoldfastCircuitOpen
        exp_alerts:
          - exp_labels: {holdfast_name: Twilio}
            exp_annotations: {summary: Twilio  is refusing calls}
      - {eval_time: 15m, alertname: HoldfastCircuitOpen}

  - interval: 1m
    input_series:
      - series: holdfast_last_give_up_seconds{holdfast_name="exits"}
        values: _ 60
      - series: holdfast_last_give_up_seconds{holdfast_name="stays"}
        values: _ 60+0x90
    alert_rule_test:
      - {eval_time: 0m, alertname: HoldfastJobGaveUp}
      - eval_time: 30m
        alertname: HoldfastJobGaveUp
        exp_alerts:
          - exp_labels: {holdfast_name: exits}
            exp_annotations: {summary: exits gave up}
          - exp_labels: {holdfast_name: stays}
            exp_annotations: {summary: stays gave up}
      - {eval_time: 70m, alertname: HoldfastJobGaveUp}

  - interval: 1m
    input_series:
      - series: holdfast_calls_total{holdfast_name="Stripe",holdfast_outcome="success"}
        values: 0+10x30
      - series: holdfast_calls_total{holdfast_name="Stripe",holdfast_outcome="failure"}
        values: 0+1x10 20+10x20
    alert_rule_test:
      - {eval_time: 10m, alertname: HoldfastCallsFailing}
      - eval_time: 25m
        alertname: HoldfastCallsFailing
        exp_alerts:
          - exp_labels: {holdfast_name: Stripe}
            exp_annotations: {summary: Over a fifth of calls to Stripe fail}

  - interval: 1m
    input_series:
      - series: http_client_request_duration_seconds_count{holdfast_name="Resend",http_response_status_code="200"}
        values: 0+10x10 100+0x20
      - series: http_client_request_duration_seconds_count{holdfast_name="Resend",http_response_status_code="429"}
        values: 0+1x10 20+10x20
    alert_rule_test:
      - {eval_time: 10m, alertname: HoldfastThrottled}
      - eval_time: 25m
        alertname: HoldfastThrottled
        exp_alerts:
          - exp_labels: {holdfast_name: Resend}
            exp_annotations: {summary: Resend answers most attempts with 429}

  - interval: 1m
    input_series:
      - series: holdfast_circuit_state{holdfast_name="Twilio",holdfast_state="open",holdfast_observed="true"}
        values: 1+0x20
      - series: holdfast_hold_circuits{holdfast_name="Twilio",holdfast_observed="true"}
        values: 1+0x20
      - series: holdfast_calls_total{holdfast_name="Twilio",holdfast_outcome="failure",holdfast_observed="true"}
        values: 0+10x20
    alert_rule_test:
      - {eval_time: 15m, alertname: HoldfastCircuitOpen}
      - {eval_time: 15m, alertname: HoldfastCallsHeld}
      - {eval_time: 15m, alertname: HoldfastCallsFailing}
