import { isUtf8 } from "node:buffer";
import { readFileSync, realpathSync } from "node:fs";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";

/**
 * Node puts this character in place of any bytes of an argument, a variable or a path that are not UTF-8.
 * The functions here ask the kernel for the real bytes, so that such a job is refused rather than changed.
 */
export const REPLACEMENT = "\ufffd";

/** The entries of one of the kernel's lists about this process. Null on a system without `/proc`. */
function kernelList(name: "cmdline" | "environ"): Buffer[] | null {
  try {
    const entries = readFileSync(`/proc/self/${name}`, "latin1").split("\0").slice(0, -1);
    return entries.map((entry) => Buffer.from(entry, "latin1"));
  } catch {
    return null;
  }
}

export function requireUtf8Arguments(): void {
  const suspect = process.argv.findIndex((word) => word.includes(REPLACEMENT));
  if (suspect < 0) return;
  const words = kernelList("cmdline");
  const word = words ? words.find((each) => !isUtf8(each))?.toString() : process.argv[suspect];
  if (word === undefined) return;
  // What follows = may be a secret.
  const shown = quoted(word.replace(/(?<=^(?:--[\w-]+=)?\w+=).*/s, "…"));
  throw new InputError(
    `the argument ${shown} is not valid UTF-8, so it would reach the job changed; put the command in a script, which runs byte for byte`,
  );
}

export function requireUtf8Directory(directory: string): void {
  if (!directory.includes(REPLACEMENT) || isUtf8(realpathSync.native(".", "buffer"))) return;
  throw new InputError(
    `the current directory's path, ${quoted(directory)}, is not valid UTF-8, so the job could not find it; rename it, or submit from another directory`,
  );
}

/** Each variable that is not UTF-8, as NAME=VALUE with one character for each byte. */
export function oddVariables(): string[] {
  return kernelList("environ")?.flatMap((entry) => (isUtf8(entry) ? [] : entry.toString("latin1"))) ?? [];
}

/** The variables that this process was started with, and the names of those that are not UTF-8. */
export function startingEnvironment() {
  const raw = kernelList("environ");
  const entries = raw
    ? raw.map((entry) => ({ text: entry.toString(), isSound: isUtf8(entry) }))
    : Object.entries(process.env)
        .map(([name, value]) => `${name}=${value}`)
        .map((text) => ({ text, isSound: !text.includes(REPLACEMENT) }));
  const variables = entries.flatMap(({ text, isSound }) => {
    const at = text.indexOf("=");
    return at > 0 ? [{ name: text.slice(0, at), value: text.slice(at + 1), isSound }] : [];
  });
  return {
    environment: Object.fromEntries(variables.map(({ name, value }) => [name, value])),
    notUtf8: variables.filter(({ isSound }) => !isSound).map(({ name }) => name),
  };
}
