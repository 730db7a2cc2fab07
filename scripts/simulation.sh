#!/bin/sh
# Runs the fault simulation. It is bundled first, since a loader's hooks would slow every seed.
set -eu
cd "$(dirname "$0")/.."
bundle=".cache/simulation-$$.mjs"
trap 'rm -f "$bundle"' EXIT
node_modules/.bin/esbuild test/simulation/run.ts --bundle --packages=external --platform=node --format=esm \
  --sourcemap=inline --log-level=warning --outfile="$bundle"
node --enable-source-maps --max-semi-space-size=64 "$bundle" "$@"
