import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { pathBelow, sweep } from "../../../edge-agent/operations/sweep.ts";
import { describeUnless, projectRoot } from "../../support/requires.ts";

let root, base, outside;
const put = (path) => {
  fs.mkdirSync(join(path, ".."), { recursive: true });
  fs.writeFileSync(path, "data");
};
const outsideIsWhole = () =>
  expect(fs.readdirSync(outside, { recursive: true }).sort()).toEqual(["sub", "sub/keep"]);

beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), "berth-sweep-"));
  base = join(root, "base");
  outside = join(root, "base-other");
  put(join(base, "w1/a/b/file"));
  put(join(base, "w2/file"));
  put(join(outside, "sub/keep"));
});
afterEach(() => execFileSync("rm", ["-rf", root]));

test("removes a directory named by an absolute or a relative path, and no other", async () => {
  expect(await sweep(base, `${base}//w1/./`)).toEqual({ ok: true, outcome: "swept", detail: null });
  expect(fs.readdirSync(base)).toEqual(["w2"]);
  expect((await sweep(`${base}/`, "w2")).outcome).toBe("swept");
  expect(fs.readdirSync(base)).toEqual([]);
});

test("is skipped with no base, and reports a missing base or directory", async () => {
  expect(await sweep(null, join(base, "w1"))).toMatchObject({ ok: true, outcome: "skipped" });
  expect(fs.existsSync(join(base, "w1"))).toBe(true);
  expect(await sweep(join(root, "none"), "w1")).toMatchObject({
    ok: false,
    detail: expect.stringMatching(/base .* does not exist/),
  });
  for (const missing of ["w9", "w9/x"])
    expect(await sweep(base, missing)).toMatchObject({ ok: false, outcome: "missing" });
});

test("refuses the base, a sibling with its prefix, .. and a path through a link", async () => {
  fs.symlinkSync(outside, join(base, "link"));
  for (const path of [
    base,
    `${base}/.`,
    ".",
    "/",
    outside,
    "../base-other",
    "w1/..",
    `${base}/w1/../../base-other`,
    "link/sub",
  ]) {
    expect([path, (await sweep(base, path)).outcome]).toEqual([path, "refused"]);
  }
  outsideIsWhole();
  expect(fs.readdirSync(base)).toEqual(["link", "w1", "w2"]);
});

test("removes links and not what they point to; the base itself may be one", async () => {
  fs.symlinkSync(outside, join(base, "w1/a/link"));
  fs.symlinkSync(outside, join(base, "w3"));
  fs.symlinkSync(base, join(root, "alias"));
  expect((await sweep(join(root, "alias"), join(base, "w1"))).outcome).toBe("swept");
  expect((await sweep(base, "w3")).outcome).toBe("swept");
  outsideIsWhole();
});

test("removes names that are not UTF-8, FIFOs, read-only directories and trees deeper than PATH_MAX", async () => {
  fs.writeFileSync(Buffer.concat([Buffer.from(`${base}/w1/`), Buffer.from([0xff, 0x0a])]), "");
  execFileSync("mkfifo", [join(base, "w1/pipe")]);
  execFileSync("mkdir", ["-p", "deeper/".repeat(700)], { cwd: join(base, "w1") });
  fs.chmodSync(join(base, "w1/a"), 0);
  expect((await sweep(base, "w1")).outcome).toBe("swept");
  expect(fs.readdirSync(base)).toEqual(["w2"]);
});

test("stays inside while the owner keeps swapping directories for links", async () => {
  const script = `
    const fs = require("fs"), [, own, outside] = process.argv;
    const attempt = (step) => { try { step(); } catch {} };
    console.log("ready");
    for (let n = 0; ; n++) {
      attempt(() => fs.renameSync(own + "/d", own + "/was" + n));
      attempt(() => fs.symlinkSync(outside, own + "/d"));
      attempt(() => fs.readdirSync(own));
      attempt(() => fs.unlinkSync(own + "/d"));
      attempt(() => fs.renameSync(own + "/was" + n, own + "/d"));
    }`;
  const owner = spawn(process.execPath, ["-e", script, join(base, "w"), outside]);
  try {
    await once(owner.stdout, "data");
    for (let round = 0; round < 30; round++) {
      put(join(base, "next/d/sub/keep"));
      fs.renameSync(join(base, "next"), join(base, "w"));
      while (fs.existsSync(join(base, "w"))) await sweep(base, "w");
    }
  } finally {
    owner.kill("SIGKILL");
  }
  outsideIsWhole();
});

test("a path that is accepted resolves strictly under the base", () => {
  const paths = fc.array(fc.constantFrom("", ".", "..", "srv", "base", "base2", "w"), { maxLength: 7 });
  fc.assert(
    fc.property(paths, (parts) => {
      const below = pathBelow(["/srv/base"], parts.join("/"));
      return below === null || resolve("/srv/base", parts.join("/")) === `/srv/base/${below.join("/")}`;
    }),
    { seed: 1, numRuns: 2000, examples: [[["", "srv", "base", "w"]]] },
  );
});

describeUnless(process.getuid() !== 0 && "mounting takes root")("in a mount namespace", () => {
  test("does not enter a bind mount", () => {
    const code = `import("./edge-agent/operations/sweep.ts").then(async (m) => console.log((await m.sweep(process.argv[1], "w1")).detail))`;
    const script = 'mount --bind "$1" "$2/w1/a" && exec "$0" --import tsx -e "$3" "$2"';
    const args = ["--mount", "sh", "-c", script, process.execPath, outside, base, code];
    expect(execFileSync("unshare", args, { cwd: projectRoot, encoding: "utf8" })).toContain(
      '"a" is a mount point',
    );
    outsideIsWhole();
  });
});
