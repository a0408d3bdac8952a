import json

from support.shop import SLOW, stage

SUBMIT = """
import json, urllib.request

def order(job):
    body = json.dumps({"order": job["job_id"]}).encode()
    return {"status": urllib.request.urlopen(URL, body).status}
"""


def test_a_python_job_runs_beside_the_target(yard, shop):
    (shop.folder / "submit.py").write_text(f"URL = '{shop.url}/orders'\n{SUBMIT}")
    shop.target["job"] = {"python": {"call": "submit:order", "result": {"state": "$.status", "ok": ["200"]}}}

    result = yard.json("run", shop.drill(stage(SLOW, duration="2s")))

    assert result["stages"][0]["success_rate"] == 1
    assert set(shop.charges().values()) == {1}


def test_a_trace_gives_the_jobs_their_payloads(yard, shop):
    rows = [{"at": 1_700_000_000 + number / 2, "tenant": "acme", "sku": f"sku-{number}"} for number in range(6000)]
    (shop.folder / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shop.target["traces"] = {"monday": {"file": "trace.jsonl"}}
    shop.target["job"]["http"]["json"] |= {"sku": "{sku}", "tenant": "{tenant}"}
    load = {"replay": {"trace": "monday", "speed": 10}, "deadline": "20s"}

    yard.run("run", shop.drill(stage(SLOW, duration="2s"), load=load))

    received = shop.rows("received.jsonl")
    assert {row["tenant"] for row in received} == {"acme"}
    assert len({row["sku"] for row in received}) == len(received) >= 60
