"""The addresses of the dashboard's pages."""

from urllib.parse import quote, urlencode


def run(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


def job(run_id: str, job_id: str) -> str:
    return f"{run(run_id)}/jobs/{quote(job_id, safe='')}"


def page(path: str, **query: str | None) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path
