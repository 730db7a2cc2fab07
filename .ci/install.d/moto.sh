#!/usr/bin/env bash
# moto, the independent implementation of the AWS services that the contract tests also run against.
set -euo pipefail
prefix="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test/moto"
[ -x "$prefix/bin/moto_server" ] || micromamba create -y -q -p "$prefix" -c conda-forge moto flask flask-cors
