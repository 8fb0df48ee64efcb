twilio:
  timeout:
    total: 10
  breaker:
    failure_rate: 50
    min_cals: 3
