name: full
hypothesis: Every fault can be named.
target: full-target.yaml
load: {rate: 5000/day, deadline: 1m30s, max_jobs: 900, replay: {trace: monday, speed: 2}}
baseline: 10s
window: 2s
confidence: 90%
recover_within: 45s
steady_state: [success_rate >= 95%, probe.depth.max < 10]
stop_when: [timeout_rate > 50%, oldest_job > 1m]
expect: [p50 <= baseline * 2 + 100ms, p95 < 1s, p99 < 2s, recovery_time < 20s, tenant.acme.success_rate >= baseline - 5%]
stages:
  - name: every field
    duration: 20s
    expect: [step.plan.p95 < 1s, link.web.requests_per_job < 2, link.web.deadline_overruns == 0, probe.rows.delta > 0]
    faults:
      - kind: latency
        link: web
        delay: 200ms
        jitter: 50ms
        share: 12.5%
        max_hits: 7
        direction: both
        tenant: acme
        match: {method: POST, path: /orders*, header: {x-kind: a*}, body: "*desk*", jobs: own}
      - {kind: latency, link: raw, times_jitter: 3, direction: request}
      - {kind: partition, link: bus, match: {subject: orders.*}, direction: reply}
      - {kind: reset, link: raw, after_bytes: 100}
      - {kind: bandwidth, link: raw, rate: 64KiB/s}
      - {kind: error, link: web, status: 429, retry_after: 2s, above: 10/s}
      - {kind: error, link: db, sqlstate: "40001", match: {sql: insert*}}
      - {kind: duplicate, link: bus, after: 1s}
      - {kind: rewrite, link: web, rename: {price: cost}, remove: [tax], set: {currency: null}}
      - {kind: kill, process: api, count: 2, at: {link: db, moment: after_write, match: {sql: update*}}}
      - {kind: command, name: mark, at: {link: web, moment: before_write}}
  - name: defaults
    faults:
      - {kind: latency, link: web, delay: 1s}
      - {kind: partition, link: web}
      - {kind: reset, link: web}
      - {kind: error, link: web}
      - {kind: drop_reply, link: web}
      - {kind: duplicate, link: web}
      - {kind: reorder, link: web}
      - {kind: rewrite, link: web, remove: [tax]}
      - {kind: kill, process: cache}
      - {kind: pause, process: plain}
      - {kind: command, name: plain}
