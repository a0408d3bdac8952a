name: shop
links:
  bank: {protocol: http, listen: "127.0.0.1:9001", upstream: "127.0.0.1:9000"}
processes:
  shop:
    command: ["${DRILLYARD_PYTHON}", shop.py, shop, 8001]
    env: {BANK_URL: "http://127.0.0.1:9001"}
    ready: "127.0.0.1:8001"
job:
  http: {url: "http://127.0.0.1:8001/orders", json: {order: "{job_id}"}}
effects:
  charge: {file: ledger.jsonl, job_id: order}
settle: 1s
