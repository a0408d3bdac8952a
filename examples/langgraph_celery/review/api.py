"""POST /runs starts a workflow, and GET /runs/ID says where it stands."""

import sys

from flask import Flask, request
from waitress import serve

from review import database, tasks
from review.graph import SPECIALISTS

api = Flask(__name__)


@api.post("/runs")
def start():
    tasks.submit(request.json["id"], request.json["feature"])
    return {"state": "working"}, 202


@api.get("/runs/<run>")
def state(run):
    return database.execute("select state from decisions where run = %s", run) or {"state": "working"}


def staffed():
    workers = tasks.app.control.inspect().active_queues() or {}
    return {queue["name"] for queues in workers.values() for queue in queues} >= set(SPECIALISTS)


if __name__ == "__main__":
    database.create()
    tasks.app.connection().ensure_connection(timeout=60).release()
    while not staffed():
        print("waiting for a worker on every queue", flush=True)
    serve(api, host="127.0.0.1", port=int(sys.argv[1]), threads=8, connection_limit=500)
