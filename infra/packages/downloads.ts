import { createHash } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { makeDirectory } from "../../shared/system/make-directory.ts";
import { packageRoot } from "../package-root.ts";
import type { Architecture } from "./target.ts";
import { runTool } from "./tools.ts";

export interface Pinned {
  name: string;
  version: string;
  integrity: string;
}

const NODE_VERSION = "24.24.0";
const NODE_INTEGRITY: Record<Architecture, string> = {
  x64: "sha512-xYN4A7XAcYxmqIBttSk7fqc+bJzsZoID7vOkRt0Q15P21Sjc9NdoOQWk94YYs8LQNaCUhN7P0Kz0quC7Q6+/TA==",
  arm64: "sha512-pxQg6NSyNSbDkc/kp1M+AiVWL5piml+GwA7qVlho/cwdJ/7EHbxWGlyM4rnaDtsSN6opRIRQb3mt0tzoslDotQ==",
};

export function nodeRuntime(architecture: Architecture): Pinned {
  return {
    name: `node-linux-${architecture}`,
    version: NODE_VERSION,
    integrity: NODE_INTEGRITY[architecture],
  };
}

const Lock = z.object({ packages: z.record(z.string(), z.unknown()) });
const Locked = z.object({ version: z.string(), integrity: z.string() });

/**
 * A dependency as the lockfile pins it. This also works for one of another architecture, which npm did not
 * install.
 */
export function locked(name: string): Pinned {
  const lock = Lock.parse(JSON.parse(readFileSync(join(packageRoot(), "package-lock.json"), "utf8")));
  return { name, ...Locked.parse(lock.packages[`node_modules/${name}`]) };
}

async function download({ name, version, integrity }: Pinned): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "berth-packages");
  const path = join(cache, `${name.replace("@", "").replace("/", "-")}-${version}.tgz`);
  makeDirectory(cache);
  if (!existsSync(path)) await runTool("npm", ["pack", `${name}@${version}`, "--pack-destination", cache]);
  const found = `sha512-${createHash("sha512").update(readFileSync(path)).digest("base64")}`;
  if (found === integrity) return path;
  rmSync(path);
  throw new Error(`${name}@${version} has checksum ${found}, not ${integrity}; the download was deleted`);
}

/** Unpacks the named paths of an npm package, or all of it, once its checksum is right. */
export async function unpack(pinned: Pinned, folder: string, paths: string[] = []): Promise<void> {
  makeDirectory(folder);
  const members = paths.map((path) => `package/${path}`);
  const archive = await download(pinned);
  await runTool("tar", [
    "-xzf",
    archive,
    "-C",
    folder,
    "--strip-components=1",
    "--no-same-owner",
    ...members,
  ]);
}
