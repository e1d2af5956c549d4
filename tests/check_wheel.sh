#!/usr/bin/env bash
# Installs vidjax in a clean environment outside the checkout, first from its wheel and then from
# its git URL, and uses each. FULL=1 trains the demo at its own size.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
cd "$scratch"
export PATH="$scratch/venv/bin:$PATH" VIDJAX_CACHE="$scratch/cache"
unset PYTHONPATH
python --version

shrink=(--config.data.{mesh=8,size=32,steps=120,frames=1,num_frames=1} --config.augment.views=0 --config.train.epochs=2)
[ -z "${FULL:-}" ] || shrink=()

use() {
  vidjax train --config cloth_densenet121_tf:small --workdir "$1" "${shrink[@]}"
  test -s "$1/report.html"
  vidjax predict "$1" cache/cloth/*/PBD_Freefall_stf0.1_c0000.mp4
  [ -e drop.mp4 ] || vidjax simulate --fabric --scene ball --stiffness 2 --seed 7 --size 128 --out drop.mp4
  vidjax predict fabric drop.mp4 --size 0.3 --json | grep '"value": [0-9]'
  vidjax export fabric --out "$1.onnx" > predict.py
  python predict.py drop.mp4 0.3 0
}

pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
tops="$(python -m zipfile -l dist/*.whl | awk -F/ 'NR > 1 && !/dist-info/ {print $1}' | sort -u)"
[ "$tops" = vidjax ] || { echo "The wheel installs more than vidjax: $tops" >&2; exit 1; }
# uv installs the dependencies in a tenth of pip's time.
pip install --quiet --constraint "$checkout/requirements.txt" uv
uv pip install --quiet --python venv/bin/python --constraints "$checkout/requirements.txt" "$(echo dist/*.whl)[export]"
use from-wheel

if ! commit="$(git -C "$checkout" rev-parse HEAD)"; then
  echo "$checkout is no git repository, so only the wheel was checked."
  exit
fi
pip install --quiet --force-reinstall --no-deps "git+file://$checkout@$commit"
use from-git
grep "\"git_commit\": \"$commit\"" from-git/run.json
