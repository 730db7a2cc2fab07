import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_NAME, type Packer, packagedText } from "./target.ts";
import { linkTree, runTool } from "./tools.ts";

export const packTarball: Packer = async ({ tree, workDir, outDir, ...target }) => {
  const name = `${PACKAGE_NAME}-${target.version}-${target.release}-linux-${target.architecture}`;
  await linkTree(tree, join(workDir, name));
  const installer = packagedText("install.sh") + packagedText("after-install.sh");
  writeFileSync(join(workDir, name, "install.sh"), installer, { mode: 0o755 });
  const path = join(outDir, `${name}.tar.gz`);
  const flags = [
    "--owner=0",
    "--group=0",
    "--sort=name",
    `--use-compress-program=gzip -${target.compression}`,
  ];
  await runTool("tar", ["-cf", path, ...flags, "-C", workDir, name]);
  return path;
};
