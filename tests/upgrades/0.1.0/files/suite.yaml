# A target has one job, so each kind of job has a target of its own here: with every field, and with none.
name: jobs
drills:
  - name: http with a text body
    stages: &stages [{name: pause, faults: [{kind: pause, process: api}]}]
    target:
      name: http
      processes: &processes {api: {pidfile: api.pid}}
      environment: production
      settle: 1s
      job: {http: {url: "http://127.0.0.1:8000/", body: "order={job_id}"}}
  - name: temporal
    stages: *stages
    target:
      name: temporal
      processes: *processes
      job:
        temporal:
          address: "127.0.0.1:7233"
          namespace: shop
          api_key: "${API_KEY}"
          task_queue: orders
          workflow: Order
          id: order-{job_id}
          task_timeout: 2s
          args: [{ref: "{job_id}"}]
          capture: {number: $.id}
          result: {state: $.state, ok: [paid], failed: [error]}
  - name: temporal defaults
    stages: *stages
    target: {name: temporal, processes: *processes, job: {temporal: {address: "127.0.0.1:7233", task_queue: q, workflow: W}}}
  - name: nats
    stages: *stages
    target:
      name: nats
      processes: *processes
      job:
        nats:
          url: nats://127.0.0.1:4222
          subject: orders.new
          headers: {id: "{job_id}"}
          json: {ref: "{job_id}"}
          jetstream: true
          capture: {number: $.seq}
          poll: {url: "http://127.0.0.1:8000/{job_id}", state: $.state, ok: [paid]}
  - name: nats defaults
    stages: *stages
    target: {name: nats, processes: *processes, job: {nats: {url: "nats://127.0.0.1:4222", subject: orders}}}
  - name: python
    stages: *stages
    target:
      name: python
      processes: *processes
      job: {python: {call: "jobs:order", interpreter: .venv/bin/python, capture: {number: $.id}, result: {state: $.state, ok: [paid]}}}
  - name: python defaults
    stages: *stages
    target: {name: python, processes: *processes, job: {python: {call: "jobs:order"}}}
  - name: no load
    stages: *stages
    load: none
    confidence: none
    steady_state: [probe.up.mean == 1]
    target: {name: probed, processes: *processes, probes: {up: {command: [echo, 1]}}}
  - name: mesh with settings
    stages: [{name: cut, faults: [{kind: partition, link: bus}]}]
    target: procurement-naive
    target_settings: {agents: 12, time_scale: 0.5}
