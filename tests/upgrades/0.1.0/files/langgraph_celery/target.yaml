name: review
env:
  REVIEW_SETTINGS: ${REVIEW_SETTINGS:-default}
  REVIEW_BROKER: redis://127.0.0.1:${DRILLYARD_PORT_REDIS}
  REVIEW_DSN: postgresql://drillyard:${DRILLYARD_STACK_POSTGRES_PASSWORD}@127.0.0.1:${DRILLYARD_PORT_DB}/review
  OPENAI_BASE_URL: http://127.0.0.1:${DRILLYARD_PORT_MODEL}/v1
  OPENAI_API_KEY: ${OPENAI_API_KEY:-not-needed}
links:
  db: {protocol: postgres, listen: "127.0.0.1:${DRILLYARD_PORT_DB}", upstream: "${DRILLYARD_STACK_POSTGRES}"}
processes:
  redis: {command: [redis-server, --bind, 127.0.0.1, --port, "${DRILLYARD_PORT_REDIS}", --save, ""]}
  model: {command: [.venv/bin/python, -m, review.model, "${DRILLYARD_PORT_MODEL}"]}
  api: {command: [.venv/bin/python, -m, review.api, "${DRILLYARD_PORT_API}"], ready: "127.0.0.1:${DRILLYARD_PORT_API}", ready_within: 5m}
  staff: {command: [.venv/bin/celery, -A, review.tasks, worker, -c3, -Q, "requirements,generator,supervisor"]}
  reviewer: {command: [.venv/bin/celery, -A, review.tasks, worker, -c4, -Q, reviewer, -n, "r{replica}"], replicas: 2}
job:
  http:
    url: http://127.0.0.1:${DRILLYARD_PORT_API}/runs
    json: {id: "{job_id}", feature: "{feature}"}
    poll: {url: "http://127.0.0.1:${DRILLYARD_PORT_API}/runs/{job_id}", every: 1s, state: $.state, ok: [published, rejected]}
  mix:
    - {weight: 9, vars: {feature: reset a password}}
    - {weight: 1, vars: {feature: run a shell command}}
effects:
  decision: {sql: {dsn: &dsn "postgresql://drillyard:${DRILLYARD_STACK_POSTGRES_PASSWORD}@${DRILLYARD_STACK_POSTGRES}/review", query: "select run, at from decisions"}, job_id: run, at: at}
invariants:
  unreviewed: {sql: {dsn: *dsn, query: "select run from decisions left join reviews using (run) where state = 'published' and approved is not true"}}
steps: {sql: {dsn: *dsn, query: "select run, step, started, ended from steps"}, job_id: run}
settle: 15s
