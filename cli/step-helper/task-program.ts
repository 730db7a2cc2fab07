// The part of the starter's Perl program that turns a child of a shepherd into a task.
import { constants as files } from "node:fs";
import { constants } from "node:os";
import { KiB } from "../../shared/units.ts";

/** The numbers of system calls on x86-64, and on Arm and RISC-V. Perl's own modules for them are slow to load. */
export const CALL =
  process.arch === "x64"
    ? { prctl: 157, setsid: 112, setAffinity: 203, prlimit: 302, getrusage: 98, dup3: 292 }
    : { prctl: 167, setsid: 157, setAffinity: 122, prlimit: 261, getrusage: 165, dup3: 24 };
const { EINTR, ENOENT } = constants.errno;
const [F_SETFD, F_SETPIPE_SZ] = [2, 1031];
const TERMINAL = {
  get: 0x5401,
  set: 0x5402,
  control: 0x540e,
  size: 0x5414,
  number: 0x80045430,
  unlock: 0x40045431,
};
/** Where each word of flags lies in a terminal's settings. */
const FLAGS_AT = { input: 0, output: 4, local: 12 };
const OPEN_TERMINAL = files.O_RDWR | files.O_NOCTTY;

const TERMINALS = String.raw`
my ($helper, %terminals, @held);
sub resize { ioctl $_[0], ${TERMINAL.size}, my $size = pack "S4", @_[1, 2], 0, 0 }
sub clear_flags {
  my $terminal = shift;
  ioctl $terminal, ${TERMINAL.get}, my $modes = "\0" x 64;
  substr $modes, $_, 4, "\0" x 4 for @_;
  ioctl $terminal, ${TERMINAL.set}, $modes;
}
sub open_terminal {
  my ($master, $slave, $number) = (undef, undef, pack "i", 0);
  sysopen $master, "/dev/ptmx", ${OPEN_TERMINAL} and ioctl $master, ${TERMINAL.unlock}, $number
    and ioctl $master, ${TERMINAL.number}, $number
    and sysopen $slave, "/dev/pts/" . unpack("i", $number), ${OPEN_TERMINAL} or die "cannot open a terminal: $!\n";
  ($master, $slave);
}
# The helper can open this process's pipes through /proc, but not its terminals, so a child copies between the two.
sub fork_copier {
  my ($from, $to, $at_end, @others) = @_;
  my $pid = fork // die "cannot fork: $!\n";
  return $pid if $pid;
  close $_ for grep { $_ != $from and $_ != $to } $helper, @held, @others, values %terminals;
  while (my $count = sysread($from, my $bytes, ${64 * KiB}) // ($! == ${EINTR} and -1)) {
    for (my $done = 0; $done < $count;) { $done += syswrite($to, $bytes, $count, $done) // ($! == ${EINTR} ? 0 : exit) }
  }
  syswrite $to, $at_end;
  exit;
}
`;

const TASK = String.raw`
my (%step, %limits);
sub set_variables { /(.*?)=(.*)/s and $ENV{$1} = $2 for @_ }
sub complain { syswrite STDERR, "slurmstepd: error: @_\n" }
sub become_task {
  my ($task, $argv, $variables, $detached, @streams) = @_;
  $SIG{$_} = "DEFAULT" for @caught;
  syscall ${CALL.setsid};
  close $detached;
  open STDIN, "<&", $streams[0] if $streams[0];
  open STDOUT, ">&", $streams[1] if $streams[1];
  open STDERR, ">&", $streams[2] || \*STDOUT if $streams[2] or $task->{stderr} eq "stdout";
  ioctl STDIN, ${TERMINAL.control}, 0 if $task->{stdout} =~ /^(raw-)?terminal/;
  set_variables @$variables, "SLURM_TASK_PID=$$";
  my $socket = length $task->{socket} && call_helper $task->{token};
  if ($socket) {
    my $descriptor = $ENV{$task->{socket}} = $task->{descriptor} || fileno $socket;
    if ($descriptor == fileno $socket) { fcntl $socket, ${F_SETFD}, 0 }
    else { syscall ${CALL.dup3}, fileno $socket, 0 + $descriptor, 0 }
  }
  if (!chdir $step{directory}) {
    complain "couldn't chdir to \x60$step{directory}': $!: going to /tmp instead";
    chdir($step{directory} = "/tmp");
  }
  $ENV{PWD} &&= $step{directory};
  open STDIN, "<", $task->{input} or die "Could not open stdin file $task->{input}: $!\n" if length $task->{input};
  my $mask = "";
  vec($mask, $_, 1) = 1 for split /,/, $task->{cpus};
  $mask .= "\0" x (-length($mask) % 8);
  syscall(${CALL.setAffinity}, 0, length $mask, $mask) == 0 or die "cannot bind the task to CPUs $task->{cpus}: $!\n" if length $mask;
  for my $resource (keys %limits) {
    syscall ${CALL.prlimit}, 0, 0 + $resource, 0, my $present = pack "Q2";
    my ($soft, $hard) = ($limits{$resource}, (unpack "Q2", $present)[1]);
    syscall ${CALL.prlimit}, 0, 0 + $resource, my $wanted = pack("Q2", $soft < 0 || $soft > $hard ? $hard : $soft, $hard), 0;
  }
  my $program = $argv->[0];
  exec { $program } @$argv;
  exec { "./$program" } @$argv if $! == ${ENOENT} and $program !~ m{/};
  my $errno = 0 + $!;
  complain "execve(): $program: $!";
  exit $errno;
}

# Returns the task's pid, and the descriptors of the pipes that the helper is to open.
sub start_task {
  my ($task, $argv, $variables) = @_;
  my (@theirs, @descriptors);
  for my $name (qw(stdin stdout stderr)) {
    my ($ours, $their);
    if ($task->{$name} !~ /none|stdout/) {
      ($name eq "stdin" ? pipe $their, $ours : pipe $ours, $their) or die "cannot make a pipe: $!\n";
      push @held, $ours;
      # A larger pipe is faster, but its memory counts against the job and the user.
      fcntl $ours, ${F_SETPIPE_SZ}, ${256 * KiB} if $name eq "stdout" and $task->{index} < 4;
    }
    push @theirs, $their;
    push @descriptors, $ours ? fileno $ours : "-";
  }
  if ($task->{stdout} =~ /terminal/) {
    my ($master, $slave) = open_terminal;
    $spared{fork_copier $master, $theirs[1], "", $slave, grep $_, @theirs} = 1;
    if ($task->{stdout} ne "plain-terminal") {
      clear_flags $slave, ${FLAGS_AT.input}, ${FLAGS_AT.local} if $task->{stdout} eq "raw-terminal";
      resize $terminals{$task->{index}} = $master, @$task{qw(rows columns)};
      fork_copier $theirs[0], $master, "\cD", $slave, grep $_, @theirs if $theirs[0];
      @theirs = ($slave) x 3;
    } else {
      # With no output flags, the terminal passes every byte on unchanged.
      clear_flags $slave, ${FLAGS_AT.output};
      $theirs[1] = $slave;
    }
  }
  pipe my $wait, my $detached or die "cannot make a pipe: $!\n";
  my $pid = fork // die "cannot fork: $!\n";
  if (!$pid) { eval { become_task $task, $argv, $variables, $detached, @theirs }; complain $@ =~ s/\n\z//r; exit 1 }
  # Once the task has a session of its own, a signal to its group reaches it.
  close $detached;
  1 until defined sysread $wait, my $nothing, 1;
  ($pid, @descriptors);
}
`;

export const START_TASK = TERMINALS + TASK;
