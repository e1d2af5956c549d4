#!/usr/bin/env bash
# Builds the wheel, installs it in a clean environment outside the checkout, and trains with it.
# To check another source, give it as the argument, such as git+file://$PWD. FULL=1 runs the demo
# at its own size.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
cd "$scratch"
export PATH="$scratch/venv/bin:$PATH" VIDJAX_CACHE="$scratch/cache"
unset PYTHONPATH

pip wheel --quiet --no-deps --wheel-dir dist "${1:-$checkout}"
tops="$(python -m zipfile -l dist/*.whl | awk -F/ 'NR > 1 && !/dist-info/ {print $1}' | sort -u)"
[ "$tops" = vidjax ] || { echo "The wheel installs more than vidjax: $tops" >&2; exit 1; }
pip install --quiet --constraint "$checkout/requirements.txt" "${1:-$(echo dist/*.whl)}"

shrink=(--config.data.{mesh=8,size=32,steps=120,frames=1,num_frames=1} --config.augment.views=0 --config.train.epochs=2)
[ -z "${FULL:-}" ] || shrink=()
vidjax train --config cloth_densenet121_tf:small --workdir run "${shrink[@]}"
vidjax predict run cache/cloth/*/PBD_Freefall_stf0.1_c0000.mp4
grep git_commit run/run.json
test -s run/report.html
