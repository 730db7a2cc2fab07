import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../package-root.ts";

export const PACKAGE_NAME = "berth-agent";
export const SUMMARY = "Runs Berth's batch jobs on this host";
export const CONFIG_FILES = ["/etc/berth/agent.yaml", "/etc/berth/agent.env"];

/** The keys are Node's names for the architectures. */
export const ARCHITECTURES = {
  x64: { deb: "amd64", rpm: "x86_64" },
  arm64: { deb: "arm64", rpm: "aarch64" },
} as const;
export type Architecture = keyof typeof ARCHITECTURES;

export interface PackageTarget {
  architecture: Architecture;
  version: string;
  /** Rises when one version is packed again. */
  release: number;
  /** gzip's level. */
  compression: number;
  /** A folder with the files laid out as they will be installed. */
  tree: string;
  /** For a packer's own use, on the same file system as `tree`. */
  workDir: string;
  outDir: string;
}

/** Returns the path of the package that it wrote. */
export type Packer = (target: PackageTarget) => Promise<string>;

export function packagedText(name: string): string {
  return readFileSync(join(packageRoot(), "infra/packages/files", name), "utf8");
}

/** dpkg and rpm sort `1.0.0~rc.1` before `1.0.0`, as semantic versions sort `1.0.0-rc.1`. */
export function nativeVersion(version: string): string {
  return version.replaceAll("-", "~");
}
