name: replica-dies
hypothesis: An order is paid once, even if the replica that pays it dies before it hears the bank's answer.
target:
  name: serve
  env: {BANK_URL: "http://127.0.0.1:9402", RAY_USAGE_STATS_ENABLED: "0"}
  links:
    bank: {protocol: http, listen: "127.0.0.1:9402", upstream: "127.0.0.1:9400"}
  processes:
    app:
      command: ["${RAY_PYTHON}", serve.py, "9403", "${MENDED:---as-it-is}"]
      ready: {log: "Application 'default' is ready"}
      ready_within: 2m
    # Serve replaces a dead replica by itself.
    payer: {pidfile: payer.pid, restart: ["true"]}
  job:
    http: {url: "http://127.0.0.1:9403/", json: {order: "{job_id}"}}
load: {jobs: 2, deadline: 1m}
stages:
  - name: kill-after-the-charge
    faults: [{kind: kill, process: payer, at: {link: bank, moment: after_write}}]
