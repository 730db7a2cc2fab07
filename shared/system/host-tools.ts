/** The programs that an agent starts jobs with, each with the package that has it. */
export const JOB_TOOLS = {
  prlimit: "util-linux",
  setpriv: "util-linux",
  fallocate: "util-linux",
  taskset: "util-linux",
  env: "coreutils",
  mkdir: "coreutils",
  nice: "coreutils",
  tail: "coreutils",
  perl: "perl-base (perl-interpreter on RPM systems)",
};

/** An agent uses these where they are installed, and does without them elsewhere. */
export const OPTIONAL_TOOLS = {
  getent: "libc-bin (glibc-common on RPM systems)",
  busctl: "systemd",
};
