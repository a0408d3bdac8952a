"""`explore -- COMMAND` on other people's clients, with no file, checked against the server's own ledger.

python benchmarks/clients.py --python PYTHON [--go GO] [--only NAME]

PYTHON has requests, httpx, aiohttp, stripe, fastapi, uvicorn and psycopg. Node and curl are on PATH.
Run it as a user who is not root, to show that interception needs no privilege.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.bank import running_bank
from support.programs import program
from support.servers import free_port, running_postgres
from support.yard import Yard

RETRYING = """
import os, sys
url, order = os.environ["BANK"] + "/charges", dict(order=sys.argv[1])
%s
for attempt in range(3):
    try:
        charge()
        break
    except Exception:
        if attempt == 2: raise
"""
PYTHON_CLIENTS = {
    "requests": "import requests\ndef charge(): requests.post(url, json=order, timeout=2).raise_for_status()",
    "httpx": "import httpx\ndef charge(): httpx.post(url, json=order, timeout=2).raise_for_status()",
    "aiohttp": """import aiohttp, asyncio
async def post():
    async with aiohttp.request("POST", url, json=order, raise_for_status=True, timeout=aiohttp.ClientTimeout(2)): pass
def charge(): asyncio.run(post())""",
}
STRIPE = """import stripe
stripe.api_key, stripe.api_base, stripe.enable_telemetry = "sk_test_stand_in", os.environ["BANK"], False
stripe.default_http_client = stripe.RequestsClient(timeout=2)
def charge(): stripe.Charge.create(amount=20, currency="usd", description=sys.argv[1])"""
NODE = """
for (let attempt = 0; attempt < 3; attempt++) {
  const how = {method: "POST", body: JSON.stringify({order: process.argv[1]}), signal: AbortSignal.timeout(2000)};
  if ((await fetch(process.env.BANK + "/charges", how).catch(() => ({}))).ok) process.exit(0);
}
process.exit(1);
"""
CURL = 'for try in 1 2 3; do curl -fsS -m 2 -d "order=$0" "$BANK/charges" && exit; done; exit 1'
GO = """package main

import ("net/http"; "net/url"; "os"; "time")

func main() {
	client := http.Client{Timeout: 2 * time.Second}
	for attempt := 0; attempt < 3; attempt++ {
		reply, err := client.PostForm(os.Getenv("BANK")+"/charges", url.Values{"order": {os.Args[1]}})
		if err == nil && reply.StatusCode < 300 { return }
	}
	os.Exit(1)
}
"""
API = """
import os, psycopg, uvicorn
from fastapi import FastAPI
app = FastAPI()

@app.post("/orders")
def order(body: dict):
    for attempt in range(3):
        try:
            with psycopg.connect(os.environ["DATABASE"]) as connection:
                connection.execute("insert into charges values (%s, 20)", [body["ref"]])
            return "paid"
        except psycopg.OperationalError:
            if attempt == 2: raise

uvicorn.run(app, port=int(os.environ["PORT"]), log_level="critical")
"""


def commands(options, folder):
    found = {name: [options.python, "-c", RETRYING % text] for name, text in PYTHON_CLIENTS.items()}
    found |= {"node": ["node", "--input-type=module", "-e", NODE], "curl": ["sh", "-c", CURL]}
    if options.go:
        (folder / "pay.go").write_text(GO)
        offline = {"CGO_ENABLED": "0", "GOTELEMETRY": "off", "GOTOOLCHAIN": "local", "GOFLAGS": "-buildvcs=false"}
        subprocess.run([options.go, "build", "pay.go"], cwd=folder, env=os.environ | offline, check=True)
        found["go"] = ["./pay"]
    return found


def explore(yard, folder, title, arguments, env, times_charged, *, broken=True):
    began = time.time()
    done = yard.run("explore", "--json", *arguments, exits=None, env=env, cwd=folder)
    if not done.stdout:
        print(f"{title}: WRONG: {done.stderr}")
        return False
    result, took = json.loads(done.stdout), time.time() - began
    if found := result["findings"]:
        [ended] = [run["ended"] for run in result["runs"] if run["run_id"] == found[0]["run_id"]]
        right = broken and found[0]["kind"] == "duplicate" and times_charged()[found[0]["jobs"][0]] > 1
        said = f"duplicate confirmed after {datetime.fromisoformat(ended).timestamp() - began:.1f} s"
    else:
        right, said = not broken and done.returncode == 0 and max(times_charged().values()) == 1, result["reason"]
    print(
        f"{title}: {'right' if right else 'WRONG'}, {said}; {len(result['coverage'])} cases in {took:.0f} s", flush=True
    )
    return right


def on_a_bank(yard, folder, title, command, *, tls, path="/charges", broken=True):
    with running_bank(folder if tls else None) as bank:
        arguments = [*(["--ca-file", bank.ca_file] if tls else []), "--", *command, "{job_id}"]
        title = f"{title} over {'HTTPS' if tls else 'HTTP'}"
        return explore(yard, folder, title, arguments, {"BANK": bank.url}, lambda: bank.times(path), broken=broken)


def fastapi(yard, folder, python):
    with running_postgres(folder) as postgres:

        def query(sql):
            return subprocess.check_output([program("psql"), postgres.dsn, "-At", "-c", sql], text=True).split()

        def times():
            return {
                row.split("|")[0]: int(row.split("|")[1])
                for row in query("select ref, count(*) from charges group by 1")
            }

        query("create table charges (ref text, amount int)")
        port = free_port()
        arguments = [
            "--url",
            f"http://127.0.0.1:{port}/orders",
            "--body",
            '{"ref": "{job_id}"}',
            "--",
            python,
            "-c",
            API,
        ]
        return explore(
            yard, folder, "FastAPI with psycopg", arguments, {"DATABASE": postgres.dsn, "PORT": str(port)}, times
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", required=True)
    parser.add_argument("--go")
    parser.add_argument("--only", action="append")
    options, right = parser.parse_args(), []
    print(f"as user {os.getuid()}")

    def wanted(name):
        return not options.only or name in options.only

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        folder.chmod(0o711)  # PostgreSQL runs as another user when this is root.
        yard = Yard(folder / "home")
        try:
            yard.run("up")
            for name, command in commands(options, folder).items():
                right += [on_a_bank(yard, folder, name, command, tls=tls) for tls in (False, True) if wanted(name)]
            for retries, broken in (("the application's", True), ("only its own", False)) * wanted("stripe"):
                text = RETRYING % STRIPE if broken else (RETRYING % STRIPE).replace("attempt == 2", "True")
                title, how = f"stripe with {retries} retries", {"tls": True, "path": "/v1/charges", "broken": broken}
                right.append(on_a_bank(yard, folder, title, [options.python, "-c", text], **how))
            right += [fastapi(yard, folder, options.python)] if wanted("fastapi") else []
        finally:
            yard.close()
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
