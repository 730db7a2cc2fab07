// The starter is a small Perl process inside the member: in its cgroup, as its user, with its rlimits. For each step
// it forks a shepherd, which starts the step's tasks on this host and reports their exits.
//
// A shepherd adopts every orphan beneath it, so it can kill all that its tasks have started, with or without
// cgroups. It does so when the tasks have exited, and when its connection to the helper closes for any reason.

import { constants } from "node:os";
import { STEP_GRACE_MS } from "../../shared/signals.ts";
import { SHEPHERD_NAME, STARTER_NAME } from "../../shared/system/process-names.ts";
import { HELPER_SOCKET } from "../../shared/system/step-front-end.ts";
import { KiB, SECOND_MS } from "../../shared/units.ts";
import { CALL, START_TASK } from "./task-program.ts";

const { EINTR } = constants.errno;
const { SIGTERM } = constants.signals;
const [PR_SET_NAME, PR_SET_CHILD_SUBREAPER, RUSAGE_CHILDREN, WNOHANG] = [15, 36, -1, 1];

const CHILDREN = String.raw`
my @caught = qw(HUP INT QUIT TERM USR1 USR2 ALRM PIPE CHLD);
$SIG{$_} = sub {} for @caught;
my (%spared, $on_exit);
sub become { syscall ${CALL.prctl}, ${PR_SET_NAME}, my $name = shift; syscall ${CALL.prctl}, ${PR_SET_CHILD_SUBREAPER}, 1 }
sub pause { select undef, undef, undef, shift }
sub wait_to_read { vec(my $ready, fileno $_[0], 1) = 1; select($ready, undef, undef, $_[1]) > 0 }

# Returns whether any child is left.
sub reap {
  my $pid;
  while (($pid = waitpid -1, ${WNOHANG}) > 0) { $on_exit->($pid, $?); delete $spared{$pid} }
  $pid == 0;
}
sub strays {
  reap or return;
  opendir my $processes, "/proc";
  my @found;
  for my $pid (grep { /^\d/ and !$spared{$_} } readdir $processes) {
    open my $stat, "<", "/proc/$pid/stat" or next;
    local $/;
    push @found, $pid, $2 == getpgrp ? () : -$2 if <$stat> =~ /.*\) \S (\d+) (\d+)/s and $1 == $$;
  }
  @found;
}
# The children of each process that dies come to this one, and are found in the next round.
sub kill_strays {
  for (my $round = 1; $round < 150 and my @strays = strays; $round++) { kill "KILL", @strays; pause $round / 1000 }
}
sub call_helper {
  my $socket;
  socket $socket, 1, 1, 0 and connect $socket, pack "S Z108", 1, "${HELPER_SOCKET}" or die "cannot reach the step helper: $!\n";
  syswrite $socket, qq({"type":"token","token":"$_[0]","pid":$$}\n);
  $socket;
}
`;

const SHEPHERD = String.raw`
sub shepherd {
  my (%running, $all_started, $is_done, $job_ends, @termed, $grace_ends);
  my $received = "";
  become "${SHEPHERD_NAME}";
  # A TERM says that the job is being stopped, and that whoever sent it will also send the KILL.
  $SIG{TERM} = sub { $job_ends = 1 };
  $helper = call_helper shift;
  open STDIN, "<", "/dev/null";
  open $_, ">", "/dev/null" for \*STDOUT, \*STDERR;
  %spared = ();
  my $tell = sub { my $line = "@_\n"; 1 until defined syswrite $helper, $line or $! != ${EINTR} };
  $on_exit = sub { $tell->("exited", delete $running{$_[0]}, $_[1]) if exists $running{$_[0]} };
  my %orders = (
    step => sub {
      @step{qw(directory umask limits)} = splice @_, 0, 3;
      umask oct $step{umask};
      %limits = split / /, $step{limits};
      %ENV = ();
      set_variables @_;
    },
    task => sub {
      my %task;
      @task{qw(index stdin input stdout stderr socket token descriptor cpus rows columns words)} = splice @_, 0, 12;
      @held = ();
      my ($pid, @descriptors) = eval { start_task \%task, [splice @_, 0, $task{words}], \@_ };
      $running{$pid} = $task{index} if $pid;
      $tell->($pid ? ("started", @descriptors) : ("failed", $@ =~ s/\n//gr));
    },
    "all-started" => sub { @held = (); $all_started = 1 },
    signal => sub {
      my @groups = map -$_, keys %running;
      push(@termed, @groups), $grace_ends = time + ${STEP_GRACE_MS / SECOND_MS} if $_[0] == ${SIGTERM};
      kill $_[0], @groups;
    },
    kill => sub { kill "KILL", map -$_, keys %running; kill_strays },
    resize => sub { resize $terminals{$_[0]}, @_[1, 2] if $terminals{$_[0]} },
  );
  # A task may be a wrapper that died of TERM, and what it had started is still saving its work.
  my $is_in_grace = sub { $job_ends ? strays : time < $grace_ends && kill 0, @termed };
  while (1) {
    reap;
    if ($all_started and !%running and !$is_in_grace->() and !$is_done++) {
      # A process such as "tee" gets a moment to finish.
      for (1 .. 5) { strays or last; pause 0.02 }
      kill_strays;
      syscall ${CALL.getrusage}, ${RUSAGE_CHILDREN}, my $usage = pack "q18";
      my ($user, $user_us, $system, $system_us, $peak_kib) = unpack "q5", $usage;
      $tell->("done", $user + $system + ($user_us + $system_us) / 1e6, $peak_kib);
    }
    # Perl can miss a signal that comes just before it waits, so it does not wait for long.
    wait_to_read $helper, 0.25 or next;
    sysread $helper, $received, ${64 * KiB}, length $received or last;
    while ($received =~ /^(\d+)\n/ and length $received >= $+[0] + $1) {
      my ($start, $length) = ($+[0], $1);
      my ($order, @words) = split /\0/, substr($received, $start, $length), -1;
      substr $received, 0, $start + $length, "";
      $orders{$order}->(@words);
    }
  }
  kill_strays;
  exit;
}

# The tasks of a shepherd that was killed come to the starter.
my ($tokens, $has_strays) = "";
become "${STARTER_NAME}";
$on_exit = sub { $has_strays ||= $spared{$_[0]} && $_[1] };
while (1) {
  my $has_children = reap;
  $has_strays = 0, kill_strays if $has_strays;
  wait_to_read \*STDIN, $has_children ? 1 : undef or next;
  sysread STDIN, $tokens, ${4 * KiB}, length $tokens or last;
  while ($tokens =~ s/^(\S+)\n//) {
    my $token = $1;
    my $pid = fork;
    if ($pid) { $spared{$pid} = 1 }
    elsif (defined $pid) { shepherd $token }
    else { syswrite STDOUT, "$token cannot fork: $!\n" }
  }
}
`;

export const STARTER = [CHILDREN, START_TASK, SHEPHERD].join("");
