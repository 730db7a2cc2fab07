#!/bin/bash
# The two Node majors that an installed Berth must run on.
set -euo pipefail
tools="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test"
for major in 20 24; do
  prefix="$tools/node$major"
  [ -x "$prefix/bin/node" ] && continue
  mkdir -p "$prefix/bin"
  if [ "$(node -p 'parseInt(process.versions.node)')" = "$major" ]; then
    ln -sf "$(node -p process.execPath)" "$prefix/bin/node"
    continue
  fi
  # The npm package `node` would fetch this one in an install script, which npm may refuse to run.
  binary="node-linux-$(node -p process.arch)"
  npm install --prefix "$prefix" --no-save --ignore-scripts --no-audit --no-fund --loglevel=error "$binary@$major"
  ln -sf "$prefix/node_modules/$binary/bin/node" "$prefix/bin/node"
done
