import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { projectRoot } from "../requires.ts";

/** The one fenced block of a guide that holds the text. */
export function blockWith(page, text) {
  const guide = readFileSync(join(projectRoot, "docs", `${page}.md`), "utf8");
  const blocks = [...guide.matchAll(/^```\w+\n(.*?)^```$/gms)].map(([, code]) => code);
  const found = blocks.filter((code) => code.includes(text));
  if (found.length !== 1) throw new Error(`${page} has ${found.length} blocks with "${text}"`);
  return found[0];
}

/** Runs a shell block, with `berth` as the built CLI. */
export function runShell(code, options) {
  const berth = 'berth() { "$NODE" "$BERTH" "$@"; }';
  const env = { ...options.env, NODE: process.execPath, BERTH: join(projectRoot, "dist/berth.js") };
  return execa("sh", ["-ec", `${berth}\n${code}`], { ...options, env });
}

/** Runs a JavaScript block where it can import `berth` and its dependencies. */
export function runModule(code, options) {
  return execa(process.execPath, ["--input-type=module"], { cwd: projectRoot, input: code, ...options });
}
