import picomatch from "picomatch";
import { InputError } from "./input-error.ts";
import { quoted } from "./text.ts";

const MAX_GLOB_LENGTH = 4096;

/** Only `*`, `?` and `[…]` are special. A glob can grant access, so `!root` must not mean everyone else. */
const SHELL_GLOBS_ONLY = {
  nonegate: true,
  noextglob: true,
  nobrace: true,
  noglobstar: true,
  literalBrackets: false,
  posix: true,
  bash: true,
  dot: true,
  fastpaths: false,
  strictSlashes: true,
};

/**
 * picomatch is made for paths, but these are names. So the characters that it would read as separators, escapes,
 * quotes or groups move to Unicode's private area, in both the glob and the name. The prefix allows an empty name.
 */
function asPlainName(text: string): string {
  return `_${text.replace(/[/\\"'`()|{}+@.$]/g, (mark) => String.fromCharCode(0xe000 + mark.charCodeAt(0)))}`;
}

/**
 * picomatch turns each `*` into `.*?`, which tries every way to divide the name: five stars took 8 s on a name of
 * 256 characters. The earliest match of what lies between two stars is always good enough, and a lookahead keeps
 * to it. No glob then takes more than quadratic time.
 */
function withoutBacktracking({ source }: RegExp): RegExp {
  const between = /\.\*\?(.*?)(?=\.\*\?)/gs;
  return new RegExp(
    source.replace(between, (_, part: string, at: number) => `(?=(?<p${at}>.*?${part}))\\k<p${at}>`),
    "s",
  );
}

/** Matches a whole name against a shell glob, such as `gpu-*`, `n0?`, `n[0-3]` or `n[!0-3]`. */
export function matchesGlob(glob: string, name: string): boolean {
  if (glob.length > MAX_GLOB_LENGTH)
    throw new InputError(
      `the glob ${quoted(glob)} is longer than the limit of ${MAX_GLOB_LENGTH} characters`,
    );
  return withoutBacktracking(picomatch.makeRe(asPlainName(glob), SHELL_GLOBS_ONLY)).test(asPlainName(name));
}
