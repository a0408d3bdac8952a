#!/bin/sh
# Drills the example with Celery's default settings and with the mended ones.
# Exits 0 if the first run fails for a lost suite and the second passes.
set -eu
cd "$(dirname "$0")"

[ -d .venv ] || python3 -m venv .venv
.venv/bin/pip install --quiet --requirement requirements.txt

stamp=$(date +%Y%m%d-%H%M%S)
drill() {
    REVIEW_SETTINGS=$1 drillyard run drill.yaml --seed 1 --id "$1-$stamp" --report "$1.html"
}
default=0 mended=0
drill default || default=$?
drill mended || mended=$?
drillyard compare "default-$stamp" "mended-$stamp" || true

echo "default settings: exit $default (1 is a fail); mended settings: exit $mended (0 is a pass)"
drillyard show "default-$stamp" --json | grep -q '"kind": "omission"' && [ "$mended" -eq 0 ]
