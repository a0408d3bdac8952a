"""What interception refused, and what it could not see."""

from collections.abc import Iterator

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Caveat, Doubt, Statement, Warn
from drillyard.judge.history.calls import links_with_queues
from drillyard.judge.history.run import History
from drillyard.judge.wording import listed
from drillyard.spec.protocols import PROTOCOLS

PROXY_VARIABLES_MISS = (
    "a client that ignores them, such as aiohttp, Node 20, Go on loopback or a database driver, "
    "is neither seen nor kept from hosts that are not allowed"
)


def hosts_refused(history: History, why: str) -> list[str]:
    return list(dict.fromkeys(refusal.host for refusal in history.refusals if refusal.why == why))


def unreadable_links(history: History) -> dict[str, str]:
    """Each link whose calls could not be told apart, with the reason."""
    found = {}
    for name, link in history.links.items():
        traffic = history.traffic.get(name)
        if name in history.found_links and history.found_links[name].unreadable:
            found[name] = history.found_links[name].unreadable
        elif not PROTOCOLS[link.protocol].reads_messages:
            found[name] = "Drillyard sees only raw bytes there"
        elif traffic and traffic.unread - {"event_stream"}:
            found[name] = "some of its traffic is encrypted, or in another protocol"
    return found


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    if hosts := hosts_refused(history, "live_key"):
        text = f"the program sent a live payment key to {listed(hosts)}, and Drillyard stopped it; use a test key"
        yield Doubt(text, root_cause=True)
    if hosts := hosts_refused(history, "not_allowed"):
        yield Warn(f"Drillyard kept the program from reaching {listed(hosts)}, which `intercept.allow` does not name")
    for name in (name for name, traffic in history.traffic.items() if "nats_cluster" in traffic.unread):
        yield Caveat(
            f"link {name} leads to a NATS cluster, whose clients can reconnect round the link; "
            "give it `protocol: nats`, which hides the other servers from them"
        )
    for name in (name for name, traffic in history.traffic.items() if "other_servers" in traffic.unread):
        yield Caveat(f"the server behind link {name} names other servers, which clients reach round the link")
    if history.intercepted_by == "proxy_variables":
        yield Caveat(f"connections were steered by proxy variables, and {PROXY_VARIABLES_MISS}")
    if history.drill.is_judged_by_calls(history.target) and (unread := unreadable_links(history)):
        yield Caveat(f"the writes on link {listed(list(unread))} could not be read, so they were not checked")
    if history.drill.is_judged_by_calls(history.target) and (queues := links_with_queues(history)):
        yield Caveat(f"link {listed(queues)} carries a queue, so only what its consumers did elsewhere was checked")
