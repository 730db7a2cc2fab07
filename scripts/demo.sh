#!/bin/sh
# Runs one confined job on a cluster of its own, shows it, and leaves nothing behind.
set -eu
program="$(cd "$(dirname "$0")/.." && pwd)/dist/berth.js"
BERTH_HOME=$(mktemp -d "${TMPDIR:-/tmp}/berth-demo-XXXXXX")
export BERTH_HOME
job=

berth() { node "$program" "$@"; }

show() {
  printf '\n$ berth %s\n' "$*"
  berth "$@"
}

clean_up() {
  [ -z "$job" ] || { berth cancel "$job" && berth wait "$job"; } >/dev/null 2>&1 || true
  berth local down 2>/dev/null || true
  rm -rf "$BERTH_HOME"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

show local up --detach
show hosts

cat >"$BERTH_HOME/hello.sh" <<'JOB'
#!/bin/sh
echo "Hello from job $BERTH_JOB_ID on $(uname -n)."
echo "It sees $(nproc) of the machine's $(nproc --all) CPUs."
echo "It holds 32 MiB in memory, whose SHA-256 is $(head -c 32M /dev/zero | tail -c 32M | sha256sum | cut -c1-16)..."
JOB
cd "$BERTH_HOME"
printf '\n$ berth submit --cpus 1 --mem 128M --time 1m hello.sh\n'
job=$(berth submit --cpus 1 --mem 128M --time 1m hello.sh)
echo "$job"
show logs -f "$job"
berth wait "$job" >/dev/null 2>&1 && outcome=0 || outcome=$?
show status "$job"
job=

printf '\nThat cluster was only for show, and is now removed. For one of your own:\n'
printf '  npx berth local up --detach\n  npx berth run --cpus 1 --mem 1G -- nproc\n'
exit "$outcome"
