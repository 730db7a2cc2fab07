// The launcher is a small process that stays outside the job's cgroup and outlives the agent. It starts the
// job, copies the job's output from pipes to files, and records the exit status.
//
// A job's streams must be pipes, because `> /dev/stderr` opens the stream again and would empty a file. The
// launcher is written in Perl, with no modules, because a shell cannot wait on two pipes and Node is too large.
//
// Forking Node and compiling this program would be a third of what a short job costs. So the agent starts the
// program once, as the fork server, which keeps one spare launcher waiting for the next job.
//
// A launcher's descriptors are: 0, its request and then the job's script; 1 and 2, the job directory's `stdout`
// and `stderr`, here called the logs; 3, a socket to the agent; and 4 and 5, the launch record.
import { constants as files } from "node:fs";
import { constants } from "node:os";
import { MiB } from "../../shared/units.ts";

const { EINTR, ENOSPC, EDQUOT } = constants.errno;
const APPEND = files.O_WRONLY | files.O_APPEND | files.O_CREAT | files.O_NOCTTY;
const [LOCK_EX, LOCK_UN, WNOHANG] = [2, 8, 1];
/** The numbers of system calls. Perl's own `setsid` and `_exit` are in a module that is slow to load. */
const [SETSID, EXIT] =
  process.arch === "x64" ? [112, 60] : /^(arm|riscv|loong)64$/.test(process.arch) ? [157, 93] : [66, 1];

/** Tells a launcher that its job's processes are gone, so it need not wait for others that hold its pipes. */
export const FINISH_SIGNAL = "URG";

/** A request starts with its length, in this many digits. */
export const LENGTH_DIGITS = 10;

const FORK_SERVER = String.raw`
# Descriptors up to 5 pass to the job's first shell. A signal that is caught, unlike one that is ignored, has
# its usual effect in the job.
$^F = 5;
$SIG{$_} = sub {} for qw(HUP INT QUIT TERM USR1 USR2 ALRM PIPE XFSZ);
my $finishing;
$SIG{URG} = sub { $finishing = 1 };
open my $agent, ">&=3";
open my $record, ">&=4";
open my $job_stderr, ">&=5";
sub notify { 1 until defined syswrite $agent, "@_\n" or $! != ${EINTR} }
sub take {
  my ($file, $length, $data) = (@_, "");
  while (length($data) < $length) {
    my $count = sysread $file, $data, $length - length($data), length $data;
    return unless $count or !defined $count && $! == ${EINTR};
  }
  $data;
}
sub announce_gone { local ($!, $?); while ((my $pid = waitpid -1, ${WNOHANG}) > 0) { notify "gone", $pid } }
$0 = "berth-fork-server";
$SIG{CHLD} = \&announce_gone;

# The spare reads its request itself, so no job's variables are ever in the memory that later launchers inherit.
# If it ends without one, then the agent has gone or a part of a request is left over, and the server ends too.
my $taken;
while (1) {
  pipe my $wait, $taken or die "$!\n";
  last unless fork // die "$!\n";
  close $taken;
  vec(my $bits = "", fileno $wait, 1) = 1;
  announce_gone until select(my $ready = $bits, undef, undef, 5) > 0;
  take $wait, 1 or exit;
}
$SIG{CHLD} = "DEFAULT";
syscall ${SETSID};
notify "spare", $$;
# The agent records this process before it sends the request.
@ARGV = split /\0/, take(\*STDIN, take(\*STDIN, ${LENGTH_DIGITS}) // exit) // exit, -1;
syswrite $taken, 1;
close $taken;
`;

const SETUP = String.raw`
sub note { syswrite $record, "$_[0]\n" }
sub fail { note "$!\n\@failed $_[0]\n\@exit 125"; exit }
sub put { my $file; open($file, ">", $_[0]) && syswrite $file, "0\n" }
sub words { my @words; push @words, $_ while ($_ = shift @ARGV) ne "--"; @words }
sub inode { join ":", (stat $_[0])[0, 1] }

my $script = pop @ARGV;
$0 = "berth-launcher $ARGV[0]";
for my $own ($record, \*STDOUT, \*STDERR) {
  my $file;
  sysopen $file, shift @ARGV, ${APPEND}, 0600 and open $own, ">&", $file or fail "launcher";
}
open $job_stderr, ">&", $record or fail "launcher";
my ($uid, $gid, $user, $umask, $directory, $merged) = splice @ARGV, 0, 6;
my @streams = map {
  my %stream = (name => $_);
  @stream{qw(path append claim)} = splice @ARGV, 0, 3;
  \%stream;
} qw(stdout stderr);

put $_ for words;
my @cgroups = words;
umask oct $umask if length $umask;

# The pipes belong to the user, or the job could not open /dev/stdout. They become this process's own stdout
# and stderr for now, so that an output file named /dev/stderr turns out to be one of them.
for my $stream (@streams) {
  my $own = $stream->{name} eq "stdout" ? \*STDOUT : \*STDERR;
  open $stream->{log}, ">&", $own and pipe $stream->{reader}, $stream->{writer} or fail "launcher";
  chown $uid, $gid, $stream->{writer};
  open $own, ">&", $stream->{writer} or fail "launcher";
  $stream->{target} = $stream;
}

# Files are opened and written with the user's rights and quota. The real id stays root's, so the user can
# neither signal nor trace this process.
my @named = grep { length $_->{path} } @streams;
if ($> != $uid) {
  my $groups = $gid;
  if (@named) { open my $id, "-|", "id", "-G", "--", $user or fail "launcher"; $groups = <$id> || $gid }
  $) = "$gid $groups";
  $> = $uid;
  $> == $uid or fail "launcher";
}
`;

const OPEN_FILES = String.raw`
# The job may hold a lock of its own on the file, and some file systems have no locks.
sub lock_file {
  my $stream = shift;
  return if $stream->{no_locks};
  local $SIG{ALRM} = sub { $stream->{no_locks} = 1 };
  alarm 5;
  my $locked;
  1 until $locked = flock $stream->{file}, ${LOCK_EX} or $stream->{no_locks} ||= $! != ${EINTR};
  alarm 0;
  $locked;
}

# A hidden file beside a shared one lists the jobs that have written it. Without that file or a lock, it is
# safer to keep the old text.
sub claim {
  my $stream = shift;
  my $locked = lock_file $stream;
  if (open my $claims, "+>>", $stream->{path} =~ s{([^/]+)\z}{.$1.berth}r) {
    my $line = "$stream->{claim}\n";
    seek $claims, 0, 0;
    my $is_first = !grep { $_ eq $line } <$claims>;
    truncate $stream->{file}, 0 if $is_first and syswrite $claims, $line and close $claims and $locked and !$stream->{append};
  }
  flock $stream->{file}, ${LOCK_UN};
}

# Another task may make the same directory at the same moment. A name that starts with ~ or a dollar sign was
# meant for a shell to expand, and a directory of that name would be dangerous to remove.
sub make_parents {
  my $path = shift;
  while ($path =~ m{[^/](?=/)}g) {
    my $parent = substr $path, 0, pos $path;
    next if -e $parent;
    return if $parent =~ m{/[~\$][^/]*\z};
    mkdir $parent or $! == ${constants.errno.EEXIST} or return;
  }
  1;
}

if (@named) { chdir $directory or fail -d $directory ? "closed-directory" : "no-directory"; chdir "/" }
for my $stream (@named) {
  my $file;
  sysopen $file, $stream->{path}, ${APPEND}
    or $! == ${constants.errno.ENOENT} and make_parents($stream->{path}) and sysopen $file, $stream->{path}, ${APPEND}
    or fail $stream->{name};
  my $inode = inode $file;
  if (my ($target) = grep { inode($_->{writer}) eq $inode } @streams) { $stream->{target} = $target; next }
  if (grep { inode($_) eq $inode } $record, map { $_->{log} } @streams) { $! = ${constants.errno.EACCES}; fail $stream->{name} }
  $stream->{file} = $file;
  # What goes to a device, such as /dev/null, or to a named pipe is not logged.
  if (!-f $file) { delete $stream->{log}; next }
  note "\@file $stream->{name}";
  if (length $stream->{claim}) { claim $stream }
  elsif (!$stream->{append}) { truncate $file, 0 or fail $stream->{name} }
}
`;

const START_JOB = String.raw`
exit if $finishing;
note '@copying';
my ($script_reader, $script_writer, $start_reader, $start_writer);
pipe $script_reader, $script_writer and pipe $start_reader, $start_writer or fail "launcher";
my $job = fork // fail "launcher";
if (!$job) {
  $> = $<;
  # The job must get neither of the agent's sockets, since they serve other jobs too.
  open STDIN, "<&", $script_reader and open $agent, ">&", $start_writer or fail "launcher";
  my @pipes = $merged eq "lines" ? @streams : map { $streams[$_]{target} } 0, $merged ? 0 : 1;
  open STDOUT, ">&", $pipes[0]{writer};
  open $job_stderr, ">&", $pipes[1]{writer};
  open STDERR, ">&", $record;
  sub refuse { note "$!\n\@failed $_[0]"; exit 125 }
  put $_ or refuse "cgroup" for @cgroups;
  put "/proc/self/oom_score_adj";
  # The job gets its own session, so that "kill 0" in it does not reach the launcher.
  syscall ${SETSID};
  exec { $ARGV[0] } @ARGV or refuse "launcher";
}
close $_ for \*STDIN, \*STDOUT, \*STDERR, $script_reader, $start_writer, map { $_->{writer} } @streams;

my $ended;
sub reap {
  local ($!, $?);
  return if $ended or waitpid($job, $_[0]) != $job;
  $ended = 1;
  my $status = $? & 127 ? 128 + ($? & 127) : $? >> 8;
  sleep 1 until note sprintf "\n0m%.2fs 0m%.2fs\n\@signal %d\n\@exit %d", (times)[2, 3], $? & 127, $status;
  notify "exited", $$;
}
$SIG{CHLD} = sub { reap ${WNOHANG} };

while (length $script) {
  my $count = syswrite $script_writer, $script;
  $count ? substr $script, 0, $count, "" : $! == ${EINTR} || last;
}
close $script_writer;
undef $script;
notify "ready", $$ if take $start_reader, 1;
close $start_reader;
`;

const COPY_OUTPUT = String.raw`
# When the log is the only copy, a full disk makes the job wait. Any other error ends that copy.
sub copy {
  my ($stream, $to, $data) = @_;
  for (my $done = 0; $stream->{$to} and $done < length $$data;) {
    if (my $count = syswrite $stream->{$to}, $$data, ${MiB}, $done) { $done += $count }
    elsif ($to eq "log" and !$stream->{file} and $! == ${ENOSPC} || $! == ${EDQUOT}) { select undef, undef, undef, 0.2 }
    elsif ($! != ${EINTR}) { note "\@$to-error $stream->{name} $!"; delete $stream->{$to} }
  }
}

# A shared file gets whole lines where that is possible. The lock is for NFS, where two hosts that append at
# once would overwrite each other.
sub share {
  my ($stream, $all) = @_;
  my $length = length $stream->{held};
  my $lines = substr $stream->{held}, 0, $all || $length > ${MiB} ? $length : 1 + rindex($stream->{held}, "\n"), "";
  return unless length $lines and $stream->{file};
  lock_file $stream;
  copy $stream, "file", \$lines;
  flock $stream->{file}, ${LOCK_UN} if $stream->{file};
}

sub emit {
  my ($stream, $data) = @_;
  if (length $stream->{claim}) { $stream->{held} .= $$data; share $stream }
  else { copy $stream, "file", $data }
  copy $stream, "log", $data;
}

# A container's engine passes on each stream in pieces that may end anywhere, so those are joined by whole lines.
my $joined = $merged eq "lines" && $streams[0]{target};
sub join_lines {
  my ($stream, $all) = @_;
  my $rest = \$stream->{unjoined};
  my $length = $all || length($$rest) > ${MiB} ? length($$rest) : $$rest =~ /^.*[\r\n]/s ? $+[0] : 0;
  my $lines = substr $$rest, 0, $length, "";
  emit $joined, \$lines if $length;
  $stream->{since} = time if $length;
}

my ($last, $data);
my @open = @streams;
while (@open and !$last) {
  reap ${WNOHANG};
  # One read takes all that a pipe holds, so one more round leaves nothing of the job's behind.
  $last = $finishing && $ended;
  my @holding = grep { length $_->{held} or length $_->{unjoined} } @streams;
  my $ready = "";
  vec($ready, fileno $_->{reader}, 1) = 1 for @open;
  my $count = select $ready, undef, undef, $last ? 0 : @holding ? 1 : 5;
  if ($count < 0) { $last = 0; next }
  join_lines $_, 1 for grep { !$count or !vec($ready, fileno $_->{reader}, 1) and time > $_->{since} + 1 } grep { $_->{reader} } @holding;
  if (!$count) { share $_, 1 for @streams }
  for my $stream (grep { vec $ready, fileno $_->{reader}, 1 } @open) {
    my $read = sysread $stream->{reader}, $data, ${MiB};
    if ($joined) { $stream->{since} = time unless length $stream->{unjoined}; $stream->{unjoined} .= $data; join_lines $stream, !$read }
    else { emit $stream, \$data }
    # With nowhere left to write, the job finds out as it would with any broken pipe.
    my $to = $joined || $stream;
    close delete $stream->{reader} unless $read and $to->{file} || $to->{log};
  }
  @open = grep { $_->{reader} } @open;
}
join_lines $_, 1 for @streams;
for my $stream (@streams) {
  share $stream, 1 if length $stream->{held};
  # NFS may report a failed write only now.
  !$stream->{file} or close $stream->{file} or note "\@file-error $stream->{name} $!";
}
reap 0 until $ended;
sleep 1 until note '@drained';
# Perl's own exit would first free everything, and so copy much of the memory that is shared with the server.
syscall ${EXIT}, 0;
`;

/** The program is an argument, which stays in every launcher's memory, so its comments are left out. */
export const LAUNCHER = [FORK_SERVER, SETUP, OPEN_FILES, START_JOB, COPY_OUTPUT]
  .join("")
  .replace(/\n\s*(#.*\n\s*)*/g, " ");
