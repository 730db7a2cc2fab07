import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { projectRoot } from "./requires.ts";

/** The files that each file imports, by TypeScript's own account, which includes imports of types alone. */
async function fileImports(root: string) {
  const { stdout } = await execa("tsc", ["--project", ".", "--listFilesOnly", "--explainFiles"], {
    cwd: root,
    preferLocal: true,
    localDir: projectRoot,
  });
  const imports = new Map<string, string[]>();
  const isOurs = (file: string) => file.endsWith(".ts") && !file.includes("node_modules/");
  // Each file's name starts a line, and the reasons why it is in the program are indented beneath it.
  const entries = stdout.split(/\n(?=\S)/).map((entry) => entry.split("\n"));
  for (const [file] of entries) if (isOurs(file)) imports.set(file, []);
  for (const [file, ...reasons] of entries.filter(([file]) => isOurs(file))) {
    for (const reason of reasons)
      imports.get(/Imported via .* from file '(.+?)'/.exec(reason)?.[1])?.push(file);
  }
  return imports;
}

/** The packages that each file loads when it runs. TypeScript does not list Node's own modules. */
async function packageImports(root: string, files: string[]) {
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: files,
    bundle: true,
    external: ["*"],
    format: "esm",
    platform: "node",
    outdir: "unused",
    write: false,
    metafile: true,
  });
  const packagesOf = ({ imports }) => imports.map(({ path }) => path).filter((path) => !path.startsWith("."));
  return new Map(Object.values(metafile.outputs).map((output) => [output.entryPoint, packagesOf(output)]));
}

/** Each source file of the TypeScript project at `root`, with the files and the packages that it imports. */
export async function readSources(root: string) {
  const imports = await fileImports(root);
  const packages = await packageImports(root, [...imports.keys()]);
  return [...imports].map(([file, files]) => ({
    file,
    files,
    packages: packages.get(file),
    text: readFileSync(join(root, file), "utf8"),
  }));
}
