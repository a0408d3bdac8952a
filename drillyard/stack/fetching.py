"""Installs one package into the cache. Run by `cache.installed`: progress goes to stderr, and an error to stdout."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import rattler
from rattler import exceptions
from rattler.package.build_string import BuildString

from drillyard.errors import Unavailable
from drillyard.stack.cache import COMPLETE, PACKAGES, Package
from drillyard.system.locks import locked

CHANNEL = "conda-forge"
ATTEMPTS = 3


def fetch(package: Package, cache: Path) -> None:
    prefix = package.prefix(cache)
    with locked(cache / f"{package.name}.lock"):
        if (prefix / COMPLETE).exists():
            return
        print(f"Downloading {package.name} into {cache} (first use only)", file=sys.stderr, flush=True)
        try:
            asyncio.run(_from_conda(package, prefix))
        except Unavailable as error:
            if not package.from_system:
                raise
            _from_debian(package.program, prefix, str(error))
        finally:
            shutil.rmtree(prefix.with_name(f"{prefix.name}.index"), ignore_errors=True)
        (prefix / COMPLETE).touch()


def _pinned(pins: dict[str, str]) -> list[rattler.RepoDataRecord]:
    """Records for the pinned files. The installer refuses a download whose checksum differs."""
    base = rattler.Channel(CHANNEL).base_url.rstrip("/")
    records = []
    for path, checksum in pins.items():
        subdir, file = path.split("/")
        name, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        record = rattler.PackageRecord(name, version, BuildString(build), 0, subdir, sha256=bytes.fromhex(checksum))
        records.append(rattler.RepoDataRecord(record, file, f"{base}/{path}", base))
    return records


async def _install(records: list[rattler.RepoDataRecord], prefix: Path) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        shutil.rmtree(prefix, ignore_errors=True)
        # Files are hard links into the unpacked downloads, which can go afterwards.
        downloads = prefix.with_name(f"{prefix.name}.downloads")
        try:
            await rattler.install(records, prefix, cache_dir=downloads, show_progress=sys.stderr.isatty())
        except (exceptions.InstallerError, exceptions.IoError) as error:
            if attempt == ATTEMPTS:
                raise Unavailable(str(error)) from None
            await asyncio.sleep(attempt / 2)
        else:
            return
        finally:
            shutil.rmtree(downloads, ignore_errors=True)


async def _from_conda(package: Package, prefix: Path) -> None:
    try:
        records = _pinned(package.pins) or await rattler.solve(
            [CHANNEL],
            [package.spec],
            gateway=rattler.Gateway(cache_dir=prefix.with_name(f"{prefix.name}.index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    except (exceptions.SolverError, exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise Unavailable(f"{CHANNEL}: {str(error).strip()}") from None
    await _install(records, prefix)


def _from_debian(name: str, prefix: Path, why: str) -> None:
    """Unpacks the distribution's package, which apt checks against its signed index. Needs no root."""
    advice = f"Install {name} yourself and put it on PATH."
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise Unavailable(f"{why}. {advice}")
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        work = Path(scratch)

        def run(*command: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(command, cwd=work, capture_output=True, text=True)

        if run("apt-get", "download", name).returncode:
            # The system's index is missing or stale, and only root may refresh it: keep a private one.
            for folder in ("lists", "archives"):
                (work / folder / "partial").mkdir(parents=True)
            apt = ("apt-get", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}")
            run(*apt, "-o", "Acquire::Retries=3", "update")
            if (done := run(*apt, "-o", "Acquire::Retries=3", "download", name)).returncode:
                raise Unavailable(f"{why}. apt-get failed too: {done.stderr.strip()}. {advice}")
        run("dpkg", "-x", str(next(work.glob("*.deb"))), "unpacked")
        program = next(work.glob(f"unpacked/usr/*bin/{name}"), None)
        if program is None:
            raise Unavailable(f"the distribution's package does not contain {name}. {advice}")
        (prefix / "bin").mkdir(parents=True, exist_ok=True)
        os.replace(program, prefix / "bin" / name)


def main() -> None:
    name, spec, cache = sys.argv[1:4]
    try:
        fetch(replace(PACKAGES.get(name, Package(name, spec)), spec=spec), Path(cache))
    except (Unavailable, OSError) as failure:
        print(failure)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(1)


if __name__ == "__main__":
    main()
