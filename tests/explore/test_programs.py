"""`explore -- COMMAND` and `init -- COMMAND`: what they reach, what they refuse, and the files that they write."""

import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from drillyard.loading.files import load_target
from support.bank import running_bank
from support.exploring import pair, script
from support.servers import free_port
from support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "quickstart" / "checkout.py"
CLIENTS = {
    "httpx": script("""
import httpx, os
for _ in range(3):
    order = {"order": os.environ["DRILLYARD_JOB_ID"]}
    try: httpx.post(os.environ["BANK"] + "/charges", json=order, timeout=2).raise_for_status(); break
    except httpx.HTTPError: pass
else: raise SystemExit(1)"""),
    "curl": [
        "sh",
        "-c",
        'for try in 1 2 3; do curl -fsS -m 2 -d "order=${DRILLYARD_JOB_ID}" "$BANK/charges" && exit; done; exit 1',
    ],
}
GET = "import os, sys, urllib.request as r; r.urlopen(os.environ['BANK'] + '/charges', timeout=30)"


def learned(yard, folder, command, *options, exits=0, **env):
    done = yard.run("init", *map(str, options), "--force", "--", *command, exits=exits, env=env, cwd=folder)
    return done.stderr if exits else load_target(folder / "target.yaml")


def test_the_example_is_caught_and_the_drill_that_is_written_passes_once_it_is_mended(explore, yard, bank, tmp_path):
    program = Path(shutil.copy(EXAMPLE, tmp_path))
    done = explore([sys.executable, "checkout.py"], exits=1, as_json=False, BANK_URL=bank.url)
    assert done.stderr.index("FOUND: lost reply to POST /charges") < done.stderr.rindex("trying")
    for part in ("The call", "The fault", "What the system did: it sent the call 1 more time", "The usual cure"):
        assert done.stdout.count(part) == 1

    # The files work wherever the project is moved to.
    moved = tmp_path / "elsewhere"
    shutil.copytree(tmp_path / "findings", moved / "findings")
    [drill], how = (moved / "findings").glob("*.yaml"), {"env": {"BANK_URL": bank.url}}
    assert str(tmp_path) not in drill.read_text() + (moved / "findings/targets/checkout.yaml").read_text()
    shutil.copy(program, moved)
    assert yard.json("run", drill, exits=1, **how)["findings"][0]["kind"] == "duplicate"
    (moved / "checkout.py").write_text(program.read_text().replace("# headers[", "headers["))
    assert yard.json("run", drill, **how)["measures"] == {"duplicates": "pass", "omissions": "pass"}


@pytest.mark.parametrize("client", CLIENTS)
def test_https_is_read_with_no_change_to_the_program(explore, tls_bank, client):
    result = explore(CLIENTS[client], "--ca-file", tls_bank.ca_file, "--max-jobs", 14, exits=1, BANK=tls_bank.url)
    assert tls_bank.times()[result["findings"][0]["jobs"][0]] == 2


def test_the_authority_is_private_and_a_bundle_of_the_programs_own_works(yard, tls_bank, tmp_path):
    own_bundle = GET.replace("timeout", "context=__import__('ssl').create_default_context(cafile=sys.argv[1]), timeout")
    target = learned(yard, tmp_path, script(own_bundle, "ca.pem"), "--ca-file", "ca.pem", BANK=tls_bank.url)
    assert [(link.protocol, link.upstream) for link in target.links.values()] == [("http", tls_bank.url)]
    [key] = yard.home.rglob("authority.key")
    assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.parametrize("options", [["--ca-file", "ca.pem"], []], ids=["pinned", "unverifiable"])
def test_tls_that_cannot_be_read_passes_through_and_is_named(explore, bank, tls_bank, options):
    curl = f"curl -fsS --cacert ca.pem {tls_bank.url}/charges && curl -fsS -m 2 -d order=1 {bank.url}/charges"
    result = explore(["sh", "-c", curl], *options, exits=0)
    assert f"but the calls on link localhost-{tls_bank.port} could not be read" in result["reason"]
    assert result["coverage"][-1]["outcome"] == "not_covered"


def test_an_upstream_that_nobody_can_verify_gets_no_request(explore, tls_bank):
    done = explore(pair("blind_retry", "broken"), exits=3, BANK=tls_bank.url)
    assert ("CERTIFICATE_VERIFY_FAILED" in done.stderr, "--ca-file" in done.stderr, tls_bank.ledger) == (True, True, [])


def test_a_server_is_explored_through_its_url(explore, shop, bank):
    shop.make("retrying")
    server = [
        sys.executable,
        "-S",
        "-c",
        f"import os, runpy; os.chdir('shop'); runpy.run_path({shop.target['processes']['api']['command'][2]!r}, "
        "run_name='__main__')",
        "api",
        str(shop.api_port),
    ]
    options = ["--url", f"{shop.url}/orders", "--body", '{"order": "{job_id}"}']
    result = explore(server, *options, exits=1, BANK=str(bank.port), PATIENCE="2")
    [finding] = result["findings"]
    assert bank.times()[finding["jobs"][0]] == 2
    assert any(case["case"].startswith("crash of server after") for case in result["coverage"])
    assert not any(
        str(shop.api_port) in it.info["cmdline"] for it in psutil.process_iter(["cmdline"]) if it.info["cmdline"]
    )


def test_connections_inside_the_program_and_to_closed_ports_are_left_alone(yard, bank, tmp_path):
    inside = f"""
import socket, subprocess, sys
own = socket.create_server(("127.0.0.1", 0))
subprocess.run([sys.executable, "-c", "import socket; socket.create_connection(%r).send(b'hi')" % (own.getsockname(),)])
assert own.accept()[0].recv(9) == b"hi"
assert socket.socket().connect_ex(("127.0.0.1", {free_port()})) == 111
{GET}"""
    target = learned(yard, tmp_path, script(inside), BANK=bank.url.replace("127.0.0.1", "localhost"))
    assert list(target.links) == [f"localhost-{bank.port}"]


def test_a_live_key_is_refused_in_the_environment_and_on_the_wire(explore, bank):
    key = "sk_" + "live_" + "x" * 24
    done = explore(pair("blind_retry", "broken"), exits=2, BANK=bank.url, STRIPE_KEY=key)
    assert ("variable STRIPE_KEY holds a live payment key" in done.stderr, key in done.stderr) == (True, False)
    done = explore(["sh", "-c", f'curl -fsS -u "sk_$(echo live)_abcdefgh:" -d order=1 {bank.url}/charges'], exits=2)
    assert ("sent a live payment key to 127.0.0.1" in done.stderr, bank.ledger) == (True, [])


def test_the_learned_target_holds_no_secret_and_keeps_braces_as_text(yard, bank, tmp_path):
    words = ["--token", "typed-secret-1", "from-the-shell-2", "{name} ${HOME} {job_id}"]
    check = f"{GET}; assert sys.argv[1:] == sys.argv[1:4] + ['{{name}} ${{HOME}} ' + os.environ['DRILLYARD_JOB_ID']]"
    (tmp_path / "app.py").write_text(f"{check}; assert [len(it) for it in sys.argv[2:4]] == [14, 16]")
    learned(yard, tmp_path, [sys.executable, "app.py", *words], BANK=bank.url, SHOP_API_KEY=words[2])
    text = (tmp_path / "target.yaml").read_text()
    assert ("secret-1" in text, "shell-2" in text, "${SHOP_API_KEY}" in text) == (False, False, True)


def test_proxy_variables_stand_in_for_the_kernel_and_the_verdict_says_so(explore, yard, tls_bank):
    how = {"BANK": tls_bank.url, "DRILLYARD_INTERCEPT": "proxy", "SSL_CERT_FILE": str(tls_bank.ca_file)}
    result = explore(pair("blind_retry", "broken", "-S"), "--max-jobs", 14, exits=1, **how)
    assert "proxy variables may have missed" in result["reason"]
    assert tls_bank.times()[result["findings"][0]["jobs"][0]] == 2
    assert "by the kernel, which" in yard.run("doctor").stdout
    assert "by proxy variables" in yard.run("doctor", env=how).stdout


def test_one_connection_to_the_proxy_reaches_each_server_with_its_own_path(yard, bank, tmp_path):
    with running_bank() as other:
        both = f"[client.post(url + '/charges', json=dict(order=url)) for url in {[bank.url, other.url]}]"
        learned(yard, tmp_path, script(f"import httpx; client = httpx.Client(); {both}"), DRILLYARD_INTERCEPT="proxy")
    assert [list(each.times()) for each in (bank, other)] == [[bank.url], [other.url]]


def test_a_program_and_its_daemons_end_when_the_injector_dies(own_yard, tmp_path):
    tree = "setsid sleep 600 & echo $! > daemon; echo $$ > main.new; mv main.new main; sleep 600"
    started = own_yard.start("init", "--", "sh", "-c", tree, cwd=tmp_path)
    until((tmp_path / "main").exists)
    processes = [psutil.Process(int((tmp_path / name).read_text())) for name in ("main", "daemon")]
    os.kill(own_yard.pid("guardian"), signal.SIGSTOP)
    guardian = psutil.Process(own_yard.pid("guardian"))
    try:
        os.kill(guardian.children()[0].pid, signal.SIGKILL)
        until(lambda: not any(process.is_running() for process in processes), "the program's end")
    finally:
        guardian.resume()
    own_yard.finish(started, exits=3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["python", "app.py"], "or a program after --"),
        (["--allow", "https://api.stripe.com/v1", "--", "true"], "with no scheme and no path"),
        (["--body", "{}", "--", "true"], "--body needs --url"),
        (["--url", "http://example.invalid/", "--", "true"], "where the program itself listens"),
        (["--deadline", "30", "--", "true"], "--deadline: '30' is not a duration"),
        (["procurement", "--allow", "a.test"], "describe a program after --"),
    ],
)
def test_bad_options_name_their_cause(yard, tmp_path, words, message):
    assert message in yard.run("explore", *words, exits=2, cwd=tmp_path).stderr


def test_a_program_that_fails_by_itself_shows_its_output(explore, bank):
    done = explore(script("print('no such table'); print('bye'); exit(7)"), exits=3)
    assert "status 7" in done.stderr
    assert "no such table" in done.stderr
    done = explore(pair("blind_retry", "broken"), "--effect", "POST /charge", exits=2, BANK=bank.url)
    assert "It made: POST /charges" in done.stderr
