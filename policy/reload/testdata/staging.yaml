twilio:
  timeout:
    total: 5s
