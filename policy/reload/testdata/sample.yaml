# Overrides for production.
twilio:
  timeout:
    total: 10s
  breaker:
    failure_rate: 0.3
  schedule:
    - {from: "22:00", to: "06:00", zone: Europe/London, breaker: {min_calls: 3}}

search:
  retry:
    attempts: 3
    waits: [250ms, 1.5s]
    hedge_after: 80ms
  breaker: off
  limit:
    concurrency: 20
    adaptive: true
  schedule:
    - days: mon-fri
      from: "09:00"
      to: "17:30"
      limit:
        rate: 50
    - days: [sat, sun]
      retry: off
