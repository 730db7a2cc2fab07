import { spawn } from "node:child_process";
import { fstatSync } from "node:fs";

const STDIN_FD = 0;
/** The request that asks how many bytes a pipe or a socket holds. */
const FIONREAD = process.platform === "linux" ? 0x541b : 0x4004667f;
const HOLDS_BYTES = `open my $in, "<&=3" or exit 1; my $n = pack "i", 0; ioctl $in, ${FIONREAD}, $n; exit !unpack "i", $n`;

/**
 * Whether stdin has data. It reads none, because the data may be meant for a shell's `while read` loop. Node
 * cannot look into a pipe without reading it, so Perl does that, and without Perl the answer is no.
 */
export async function stdinHasData(): Promise<boolean> {
  const stat = fstatSync(STDIN_FD);
  if (stat.isFile()) return stat.size > 0;
  if (!stat.isFIFO() && !stat.isSocket()) return false;
  return new Promise((resolve) => {
    // It is passed as descriptor 3, since Node changes the blocking mode of a child's first three.
    spawn("perl", ["-e", HOLDS_BYTES], { stdio: ["ignore", "ignore", "ignore", STDIN_FD] })
      .on("error", () => resolve(false))
      .on("exit", (status) => resolve(status === 0));
  });
}
