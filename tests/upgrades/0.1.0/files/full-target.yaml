# With the other files here, it gives every field a value other than its default. It is never run.
name: full
environment: staging
sandboxed: true
authorizers: ["ed25519:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="]
injector: {address: "https://127.0.0.1:7070", token: "${INJECTOR_TOKEN}", ca_file: ca.pem}
env: {MODE: "${MODE:-test}", API_TOKEN: not-a-real-token}
links:
  raw: {listen: "127.0.0.1:9001", upstream: "127.0.0.1:8001"}
  web:
    protocol: http
    listen: "127.0.0.1:${DRILLYARD_PORT_WEB}"
    upstream: https://127.0.0.1:8002
    ca_file: ca.pem
    deadline_header: x-time-left
    tenants: {acme: {header: {x-tenant: acme}}}
  bus: {protocol: nats, listen: "127.0.0.1:9003", upstream: "${DRILLYARD_STACK_NATS}"}
  db: {protocol: postgres, listen: "127.0.0.1:9004", upstream: "127.0.0.1:8004"}
processes:
  api:
    command: ["${DRILLYARD_PYTHON}", api.py, "{replica}"]
    replicas: 3
    env: {THREADS: 2}
    ready: "127.0.0.1:8002"
    ready_within: 90s
  cache: {pidfile: cache.pid, restart: [./start-cache]}
  plain: {command: [sleep, 600]}
commands:
  mark: {inject: [touch, marked], undo: [rm, marked], verify: [test, -e, marked], timeout: 5s}
  plain: {inject: ["true"], undo: ["true"]}
job:
  http:
    url: http://127.0.0.1:8002/orders
    method: PUT
    headers: {x-tenant: "{tenant}"}
    json: {order: "{job_id}", items: "{items}"}
    ok: [200, 202]
    capture: {number: $.id}
    poll: {url: "http://127.0.0.1:8002/orders/{number}", every: 250ms, state: $.status, ok: [paid], failed: [error]}
  mix:
    - {weight: 3, tenant: acme, vars: {items: [desk, chair]}}
    - {vars: {items: [lamp]}}
effects:
  charge: {file: ledger.csv, job_id: order, equals: "{number}", at: at, dates: day_first, when: {state: [paid]}}
  purchase:
    sql: {dsn: "postgresql://shop:not-a-real-password@127.0.0.1:8004/shop", query: select * from purchases}
    job_id: ref
    each: {sku: "{items}"}
    when: {tenant: acme}
  mail: {http: {url: "http://127.0.0.1:8002/mails", headers: {accept: application/json}, path: $.rows}, job_id: ref}
  label: {command: [cat, labels.jsonl], job_id: ref}
invariants:
  overdrawn: {file: overdrawn.csv, dates: month_first}
dispositions: {file: deferred.jsonl, job_id: ref}
steps: {file: steps.jsonl, job_id: ref}
probes:
  rows: {sql: {dsn: "postgresql://127.0.0.1:8004/shop", query: select count(*) from orders}, every: 2s}
  depth: {http: {url: "http://127.0.0.1:8002/depth"}}
  files: {command: [./count]}
  errors: {prometheus: {url: "http://127.0.0.1:9090", query: sum(errors)}}
  backlog: {jetstream: {url: "nats://127.0.0.1:4222", stream: ORDERS, consumer: shop}}
traces:
  monday: {file: monday.json, at: start, tenant: customer, vars: {items: basket}, span: "POST *", dates: day_first}
  plain: {file: plain.csv}
settle: {at_least: 2s, until: probe.depth.last == 0, within: 2m}
limits: {fault_duration: 1h, share: 100%, replicas_down: 3, tenants: [acme], hours: "09:00-17:00", timezone: Europe/Paris}
