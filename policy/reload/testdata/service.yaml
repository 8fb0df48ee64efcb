# One file for a whole service.
all_guards:
  observe: true
  timeout:
    idle: 20s

stripe:
  observe: false

reports.internal:
  preset: default
  timeout:
    total: 5m

llm.internal:8443:
  preset: openai
  limit:
    concurrency: 8
