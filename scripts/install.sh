#!/bin/sh
# Installs the locked dependencies unless they are already there.
set -eu
cd "$(dirname "$0")/.."
if [ ! -f node_modules/.package-lock.json ] || [ -n "$(find package-lock.json -newer node_modules/.package-lock.json)" ]; then
  npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error >&2
fi
