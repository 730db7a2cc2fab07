// Inside a job, `srun` is this small Perl program. Node would take 45 ms to start and 40 MiB of the job's memory for
// each srun, so the command's real work is done by the member's step helper. The front end only carries its
// arguments, streams, signals and exit status, in the frames of channel.ts.

import { constants } from "node:os";
import { MiB } from "../units.ts";
import { agentSocketPath, SECRET_FILE } from "./agent-socket.ts";
import { FRAME, HEADER_BYTES } from "./channel-stream.ts";
import { FRONT_END_NAMES } from "./process-names.ts";

/** The helper's socket, in the member's directory. Only the job's user may connect to it. */
export const HELPER_SOCKET = "steps.socket";
/** The signals that a command can ask to handle. Any other has its usual effect. */
export const CAUGHT_SIGNALS = [
  "HUP",
  "INT",
  "QUIT",
  "TERM",
  "USR1",
  "USR2",
  "ALRM",
  "CONT",
  "WINCH",
] as const;

const { EINTR, EAGAIN, EPIPE, ECONNRESET } = constants.errno;
const [O_PATH, TIOCGWINSZ] = [0o10000000, 0x5413];

const START = String.raw`
delete $ENV{PERL_BADLANG};
my $file = $0;
while (my $target = readlink $file) { $file = $target =~ m{^/} ? $target : $file =~ s{[^/]*\z}{$target}r }
my ($commands, $name) = $file =~ m{(.*?)([^/]*)\z}s;
my ($saved_terminal, $helper);
sub stty { local $ENV{PATH} = "/usr/bin:/bin"; open my $output, "-|", "stty", @_; <$output> =~ s/\n//r }
sub leave { stty $saved_terminal if $saved_terminal; exit shift }
sub fail { syswrite STDERR, "$name: error: @_\n"; leave 1 }
sub run_in_node {
  my $node = $ENV{BERTH_NODEJS} || "node";
  exec { $node } $node, "--", "$commands../berth-slurm.cjs", $name, @ARGV or fail "cannot run $node: $!";
}`;

const CONNECT = String.raw`
sub json { '"' . $_[0] =~ s/([^ !#-\[\]-~])/sprintf "\\u%04x", ord $1/ger . '"' }
sub window_size {
  my $size = "\0" x 8;
  ioctl(STDIN, ${TIOCGWINSZ}, $size) ? sprintf '{"rows":%d,"columns":%d}', unpack "S2", $size : "null";
}
sub write_all {
  my ($to, $bytes, $on_pause) = @_;
  for (my $done = 0; $done < length $$bytes;) {
    my $count = syswrite $to, $$bytes, length $$bytes, $done;
    return unless $count or $! == ${EINTR} or $! == ${EAGAIN};
    if (!$count and $! == ${EAGAIN}) { vec(my $ready, fileno $to, 1) = 1; select undef, $ready, undef, 1 }
    $done += $count;
    $on_pause->() if $on_pause;
  }
  1;
}

# A socket's path may have only 107 bytes, so it is reached through its open directory.
sub ask {
  my ($path, $line) = @_;
  my ($directory, $file) = $path =~ m{(.*/)(.*)}s;
  sysopen my $opened, $directory, ${O_PATH} or return;
  socket my $socket, 1, 1, 0 or fail "cannot make a socket: $!";
  binmode $socket;
  connect $socket, pack "S Z108", 1, "/proc/self/fd/" . fileno($opened) . "/$file" or return;
  write_all $socket, \"$line\n" or return;
  my $answer = "";
  sysread $socket, $answer, 1, length $answer or return until $answer =~ /\n/;
  ($answer, $socket);
}

my ($jobs, $member) = $ENV{BERTH_ENV_FILE} =~ m{(.*)/([^/]+)/[^/]+\z}s or run_in_node;
$0 = $name;
$SIG{PIPE} = sub {};
binmode $_ for STDIN, STDOUT, STDERR;
my $request = sprintf '{"type":"command","name":%s,"args":[%s],"env":[%s],"cwd":%s,"pid":%d,"umask":"%04o","size":%s}',
  json($name), join(",", map json($_), @ARGV), join(",", map json("$_=$ENV{$_}"), sort keys %ENV),
  json(readlink "/proc/self/cwd"), $$, umask, window_size;

# The helper is started on first use, and leaves when it has been idle. The agent may be restarting.
my ($give_up_at, $asked) = time + 120;
until (((undef, $helper) = ask "$jobs/$member/${HELPER_SOCKET}", $request)[1]) {
  -d "$jobs/$member" or run_in_node;
  open my $secret, "<", "$jobs/$member/${SECRET_FILE}";
  my ($answer) = ask "${agentSocketPath("$jobs")}",
    sprintf '{"member":%s,"secret":%s,"request":{"type":"start-step-helper"}}', json($member), json(scalar <$secret>);
  fail $1 =~ s/\\(["\\])/$1/gr if $answer =~ /^\{"error":"(.*)"/;
  fail "only the job's user may start steps in it" if $answer =~ /^\{"wrongSecret"/ and ++$asked > 4;
  fail "this host's agent has not answered for two minutes" if time > $give_up_at;
  select undef, undef, undef, 0.1 unless $answer;
}
`;

const PUMP = String.raw`
my (@signals, $stdin_credit, $stdin_ended, $lost_output, %closed);
sub frame { write_all $helper, \(pack("C N N", @_[0 .. 2]) . $_[3]) }
sub send_signals {
  while (my $signal = shift @signals) {
    my $message = sprintf '{"signal":"%s","size":%s}', $signal, window_size;
    frame ${FRAME.message}, 0, length $message, $message;
  }
}
sub take_message {
  local $_ = shift;
  if (/"catch-signals"/) { $SIG{$_} = sub { push @signals, shift } for qw(${CAUGHT_SIGNALS.join(" ")}) }
  elsif (/"raw-terminal"/) { $saved_terminal ||= stty "-g"; stty "raw", "-echo" }
  elsif (/"own-process"/) { run_in_node }
  elsif (/"status":(\d+)/) { leave $1 || $lost_output }
}
sub take_data {
  my ($stream, $bytes) = @_;
  return if $closed{$stream};
  return frame ${FRAME.credit}, $stream, length $$bytes if write_all $stream == 1 ? \*STDOUT : \*STDERR, $bytes, \&send_signals;
  if ($! != ${EPIPE} and $! != ${ECONNRESET}) { $lost_output = 1; syswrite STDERR, "$name: error: cannot write the output: $!\n" }
  $closed{$stream} = 1;
  frame ${FRAME.refuse}, $stream, 0;
}

# In the background, reading a terminal then fails, where it would otherwise stop this process.
$SIG{TTIN} = "IGNORE";
frame ${FRAME.credit}, $_, ${MiB} for 1, 2;
my $received = "";
while (1) {
  send_signals;
  my $ready = "";
  vec($ready, fileno $helper, 1) = 1;
  vec($ready, 0, 1) = 1 if $stdin_credit and !$stdin_ended;
  next if select($ready, undef, undef, 1) <= 0;
  if (vec $ready, 0, 1) {
    my $count = sysread STDIN, my $bytes, $stdin_credit;
    if ($count) { $stdin_credit -= $count; frame ${FRAME.data}, 0, $count, $bytes }
    elsif (defined $count or $! != ${EINTR} and $! != ${EAGAIN}) { $stdin_ended = 1; frame ${FRAME.end}, 0, 0 }
  }
  next unless vec $ready, fileno $helper, 1;
  sysread $helper, $received, ${MiB / 4}, length $received or fail "the job's step helper has ended, and so has the step";
  while (length $received >= ${HEADER_BYTES}) {
    my ($kind, $stream, $length) = unpack "C N N", $received;
    my $frame_bytes = ${HEADER_BYTES} + ($kind <= ${FRAME.data} ? $length : 0);
    last if length $received < $frame_bytes;
    my $body = substr $received, ${HEADER_BYTES}, $frame_bytes - ${HEADER_BYTES};
    substr $received, 0, $frame_bytes, "";
    if ($kind == ${FRAME.data}) { take_data $stream, \$body }
    elsif ($kind == ${FRAME.message}) { take_message $body }
    elsif ($kind == ${FRAME.credit}) { $stdin_credit += $length }
    elsif ($kind == ${FRAME.refuse}) { $stdin_ended = 1 }
  }
}
`;

/**
 * With `-t` Perl ignores the user's PERL5OPT and PERL5LIB, `-X`
 * silences the warnings that come with that, and PERL_BADLANG silences the one about a locale that is missing.
 * With `-C0` it ignores PERL_UNICODE.
 */
const INTERPRETER = "#!/usr/bin/env -S PERL_BADLANG=0 /usr/bin/perl -tX -C0";

/** The text of a command's file, which must lie in `dist/bin`. A shell would drop variables such as bash's functions. */
export function jobCommand(name: string): string {
  return INTERPRETER + START + (FRONT_END_NAMES.includes(name) ? CONNECT + PUMP : "\nrun_in_node;\n");
}
