#!/usr/bin/env bash
# moto, the independent implementation of the AWS services that the contract tests also run against.
set -euo pipefail
prefix="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test/moto"
# Its event rules need jsonpath-ng, which its package does not bring.
[ -x "$prefix/bin/jsonpath_ng" ] || micromamba create -y -q -p "$prefix" -c conda-forge moto flask flask-cors jsonpath-ng
