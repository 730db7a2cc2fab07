import {
  APPTAINER_STARTERS,
  CONTAINER_RELAYS,
  FILE_SERVERS,
  SHEPHERD_NAME,
  STEP_RELAYS,
} from "../../shared/system/process-names.ts";

/**
 * One shell for the whole host, which keeps time limits while no agent does. It sleeps on a pipe from the agent,
 * so it wakes only when the agent has ended, and it exits once no job with a deadline has a process.
 *
 * Its directory has a file for each such job. The first line holds the boot's id, the times for TERM and KILL in
 * hundredths of a second since the boot, the pid and start time of the job's program, and the kind of job. The
 * second line is the job's cgroup or, if it has none, the variable that marks its processes. The third names a
 * file that exists if its steps have containers. A file is renamed just before its TERM, which tells the next
 * agent what ended the job.
 */
export const WATCHDOG_SCRIPT = `trap '' HUP INT PIPE
this_boot=$1; shift
for file; do echo 0 >"$file"; done
read -r line

find_in_cgroup() {
  [ -r "$1/cgroup.procs" ] || return
  while read -r pid; do [ "$pid" -gt 0 ] && pids="$pids $pid"; done <"$1/cgroup.procs"
  for child in "$1"/*/; do find_in_cgroup "\${child%/}"; done
}
read_stat() {
  last=
  while read -r line; do last=$line; done <"$1"
  [ -n "$last" ] || return
  set -- \${last##*) }
  state=$1 parent=$2 session=$4 started=\${20}
}
find_in_session() {
  [ "$main" -gt 0 ] || return
  read_stat "/proc/$main/stat" && [ "$started" != "$main_started" ] && return
  for stat in /proc/[0-9]*/stat; do
    read_stat "$stat" && [ "$session" = "$main" ] && [ "$state" != Z ] && echo "$stat"
  done
}
find_pids() {
  pids=
  case $where in
    /*) find_in_cgroup "$where" ;;
    *) pids=$({ grep -lzxF -e "$where" /proc/[0-9]*/environ; find_in_session; } | cut -d/ -f3 | sort -u) ;;
  esac
  [ -n "$pids" ]
}
is_contained() {
  while read -r key outer ids; do
    [ "$key" = NSpid: ] && [ "$ids" ] && [ "\${ids##*[!0-9]}" != 1 ] && return
  done <"/proc/$1/status"
  false
}
is_init() {
  grep -qE '^NSpid:[[:space:]]+[0-9]+[[:space:]]+1$' "/proc/$1/status"
}
is_spared() {
  case $kind in
    container) ! is_contained "$1"; return ;;
    mpi) ! grep -qzE '^(OMPI_COMM_WORLD_RANK|MPI_LOCALRANKID)=' "/proc/$1/environ"; return ;;
  esac
  read -r name <"/proc/$1/comm" || return
  case $name in
    ${STEP_RELAYS.join("|")}) ;;
    ${CONTAINER_RELAYS.join("|")}) [ -e "$step_containers" ] ;;
    ${FILE_SERVERS.join("|")})
      read_stat "/proc/$1/stat" && read -r name <"/proc/$parent/comm" || return
      case $name in ${APPTAINER_STARTERS.join("|")}) ;; *) false ;; esac ;;
    *) false ;;
  esac
}
term_all() {
  chosen=
  for pid in $pids; do
    if ! is_spared "$pid"; then chosen="$chosen $pid"
    # A container would end with its first process, so its init is stopped for the grace period.
    elif is_init "$pid"; then kill -STOP "$pid"
    # This tells a step's shepherd to wait for what its tasks leave running.
    elif grep -qx ${SHEPHERD_NAME} "/proc/$pid/comm"; then kill -TERM "$pid"
    fi
  done
  # With no container or rank yet, the program that is starting them gets it.
  [ "$kind" = plain ] || chosen=\${chosen:-$pids}
  # podman would pass a CONT on to the init.
  kill -TERM $chosen; kill -CONT $chosen
}
kill_all() {
  [ -e "$where/cgroup.kill" ] && echo 1 >"$where/cgroup.kill" && return
  for try in 1 2 3 4 5 6 7 8; do kill -STOP $pids; kill -KILL $pids; find_pids || return; done
}

ended=/ round=0
while :; do
  read -r uptime line </proc/uptime
  now=\${uptime%.*}\${uptime#*.} pause=
  for file in *; do
    case $ended in */"$file"/*) continue ;; esac
    [ -f "$file" ] && {
      read -r boot term_at kill_at main main_started kind; IFS= read -r where; IFS= read -r step_containers
    } <"$file" || continue
    [ "$boot" = "$this_boot" ] || continue
    if ! find_pids; then
      # A job that was being launched as the agent died may have no process yet.
      [ $round -lt 2 ] && pause=\${pause:-1} || ended=$ended$file/
      continue
    fi
    case $file in *.expired) term_at=0 ;; esac
    if [ $term_at -gt 0 ] && [ $now -ge $term_at ]; then
      mv -- "$file" "$file.expired"
      term_all
    elif [ $now -ge $kill_at ]; then kill_all
    fi
    [ $term_at -gt 0 ] && due=$term_at || due=$kill_at
    [ $((due - now)) -lt 100 ] && [ $((now - due)) -lt 100 ] && pause=0.1 || pause=\${pause:-1}
  done
  [ -n "$pause" ] || exit 0
  sleep $pause
  round=$((round + 1))
done`;
