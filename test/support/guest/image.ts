import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { build } from "esbuild";
import { projectRoot } from "../requires.ts";

const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "berth-test/guest");
export const guestKernel = join(cache, "vmlinuz");

const here = join(projectRoot, "test/support/guest");

/** The real ones, since busybox's differ in their options. Busybox supplies everything else. */
const PROGRAMS = [
  "sh",
  "env",
  "prlimit",
  "setpriv",
  "setsid",
  "taskset",
  "unshare",
  "flock",
  "getent",
  "id",
  "nproc",
  "nice",
  "tail",
  "perl",
  "fallocate",
];
const MODULES = ["virtio_pci", "virtio_console", "lzo-rle", "zram"];

export function pathOf(program) {
  const directories = [...process.env.PATH.split(":"), "/usr/sbin", "/sbin"];
  return directories.map((directory) => join(directory, program)).find(existsSync);
}

function librariesOf(path) {
  return spawnSync("ldd", [path], { encoding: "utf8" }).stdout.match(/\/\S+(?= \(0x)/g) ?? [];
}

/** The files of these kernel modules and of those they need, in an order that loads. */
export function moduleFiles(names) {
  const root = join(cache, "kernel/lib/modules");
  const all = readdirSync(root, { recursive: true }).filter((path) => path.endsWith(".ko"));
  const plain = (name) => basename(name, ".ko").replaceAll("-", "_");
  const withNeeds = (name) => {
    const file = all.find((path) => plain(path) === plain(name));
    if (!file) throw new Error(`the guest's kernel has no module ${name}; it may be built in`);
    const needs = /\0depends=([^\0]*)/.exec(readFileSync(join(root, file), "latin1"))?.[1] ?? "";
    return [...needs.split(",").filter(Boolean).flatMap(withNeeds), join(root, file)];
  };
  return [...new Set(names.flatMap(withNeeds))];
}

export function bundle(entry, outfile) {
  return build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    mainFields: ["module", "main"],
    external: ["koffi"],
    banner: {
      js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
    },
    logLevel: "error",
  });
}

/** Writes the guest's whole file system into `directory`, and returns the path of the archive. */
export async function buildInitramfs(directory, { programs = [], files = {}, bundles = {}, modules = [] }) {
  const root = join(directory, "root");
  const add = (from, to) => cpSync(from, join(root, to), { recursive: true, dereference: true });
  const addLibraries = (path) => librariesOf(path).map((library) => add(library, library));
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  };

  mkdirSync(join(root, "usr/bin"), { recursive: true });
  execFileSync("ln", ["-s", "usr/bin", join(root, "bin")]);
  for (const program of [process.execPath, "busybox", ...PROGRAMS, ...programs]) {
    const path = program.startsWith("/") ? program : pathOf(program);
    if (!path) throw new Error(`${program} is not installed, so it cannot go in the guest`);
    add(
      path,
      program.startsWith("/") && program !== process.execPath ? program : `usr/bin/${basename(path)}`,
    );
    addLibraries(path);
  }
  for (const name of ["koffi", "@koromix/koffi-linux-x64"])
    add(join(projectRoot, "node_modules", name), `node_modules/${name}`);
  addLibraries(join(root, "node_modules/@koromix/koffi-linux-x64/linux_x64/koffi.node"));
  for (const [index, file] of moduleFiles([...MODULES, ...modules]).entries())
    add(file, `modules/${100 + index}.ko`);
  write("etc/passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh\n");
  write("etc/group", "root:x:0:\nalice:x:1000:\n");
  write("etc/hosts", "127.0.0.1 localhost guest\n");
  add(join(here, "init.sh"), "init");
  chmodSync(join(root, "init"), 0o755);
  for (const [to, from] of Object.entries(files)) add(from, to);
  for (const [to, entry] of Object.entries({ "/server.mjs": join(here, "server.ts"), ...bundles }))
    await bundle(entry, join(root, to));

  const archive = join(directory, "initramfs");
  execFileSync("sh", ["-c", 'find . | cpio --quiet -o -H newc -R 0:0 > "$0"', archive], { cwd: root });
  return archive;
}
