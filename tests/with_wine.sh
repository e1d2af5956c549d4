#!/usr/bin/env bash
# Runs tests on the Windows builds of Python and the libraries: bash tests/with_wine.sh [PYTEST ARGS]
# It needs Debian's wine and wine64, micromamba, and `make install`. Wine makes no links, so the
# tests of links fail, as do those that send POSIX signals or build records.
set -euo pipefail
cd "$(dirname "$0")/.."
home="$(realpath -m "${WINE_HOME:-.venv-wine}")"
export WINEPREFIX="$home/prefix" WINEDEBUG=-all
# NumPy needs Microsoft's own C library, which comes with Python, in place of Wine's.
libraries=ucrtbase,concrt140,msvcp140,msvcp140_1,msvcp140_2,vcomp140,vcruntime140,vcruntime140_1
export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;$libraries=n,b"
export WINEPATH="Z:$home/python;Z:$home/python/Library/bin" PYTHONPATH="Z:$PWD"

if [ ! -e "$home/.installed" ]; then
  micromamba create --quiet --yes --prefix "$home/python" -c conda-forge --platform win-64 python=3.11
  "${VENV:-.venv}/bin/uv" pip install --quiet --python "${VENV:-.venv}/bin/python" \
    --target "$home/python/Lib/site-packages" --python-platform windows --python-version 3.11 \
    --constraints requirements.txt --requirements pyproject.toml --extra dev
  # Libraries written in Rust take random bytes from a function that Wine 8 has by another name.
  printf 'EXPORTS\nProcessPrng=advapi32.SystemFunction036\n' > "$home/random.def"
  ld -m i386pep --shared -e 0 -o "$home/python/bcryptprimitives.dll" "$home/random.def"
  wine winecfg -v win10
  touch "$home/.installed"
fi

[ $# -gt 0 ] || set -- tests/test_platforms.py -k 'not wheel and not exclude'
wine "$home/python/python.exe" -m pytest -p no:cacheprovider "$@" < /dev/null 2>&1 | cat
