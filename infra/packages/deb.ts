import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  ARCHITECTURES,
  CONFIG_FILES,
  nativeVersion,
  PACKAGE_NAME,
  type Packer,
  packagedText,
  SUMMARY,
} from "./target.ts";
import { linkTree, runTool } from "./tools.ts";

export const packDeb: Packer = async (target) => {
  const root = join(target.workDir, "deb");
  await linkTree(target.tree, root);
  const version = `${nativeVersion(target.version)}-${target.release}`;
  const architecture = ARCHITECTURES[target.architecture].deb;
  const control = {
    Package: PACKAGE_NAME,
    Version: version,
    Architecture: architecture,
    Maintainer: "The Berth project",
    Section: "admin",
    Priority: "optional",
    "Installed-Size": Number.parseInt(await runTool("du", ["-sk", root]), 10),
    Depends: "libc6 (>= 2.28), libstdc++6, util-linux, perl-base",
    Description: SUMMARY,
  };
  const folder = join(root, "DEBIAN");
  mkdirSync(folder);
  chmodSync(folder, 0o755);
  const write = (name: string, lines: string[], mode = 0o644) => {
    writeFileSync(join(folder, name), `${lines.join("\n")}\n`);
    chmodSync(join(folder, name), mode);
  };
  const script = (name: string, when: string, body: string) =>
    write(name, ["#!/bin/sh", "set -e", `[ "$1" = ${when} ] || exit 0`, packagedText(body)], 0o755);
  write(
    "control",
    Object.entries(control).map(([field, value]) => `${field}: ${value}`),
  );
  write("conffiles", CONFIG_FILES);
  script("postinst", "configure", "after-install.sh");
  script("prerm", "remove", "before-remove.sh");

  const path = join(target.outDir, `${PACKAGE_NAME}_${version}_${architecture}.deb`);
  await runTool("dpkg-deb", [
    "--root-owner-group",
    "-Zgzip",
    `-z${target.compression}`,
    "--build",
    root,
    path,
  ]);
  return path;
};
