import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { projectRoot } from "./support/requires.ts";

const MAY_IMPORT = {
  shared: [],
  events: ["shared"],
  functions: ["shared", "events"],
  "edge-agent": ["shared", "events"],
  infra: ["shared", "events", "functions", "edge-agent", "node_modules"],
};
/** Packages that do no I/O. */
const PURE = ["zod", "yaml", "node:crypto", "node:util"];

function sourcesOf(folder) {
  return readdirSync(join(projectRoot, folder), { recursive: true })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => ({
      file: join(folder, name),
      text: readFileSync(join(projectRoot, folder, name), "utf8"),
    }));
}

/** Each import of a file: a top-level folder of the project, or a package. */
function importsOf({ file, text }) {
  return [...text.matchAll(/(?:\bfrom |^import |\b(?:import|require)\(\s*)"([^"\s]+)"/gm)].map(([, name]) =>
    name.startsWith(".")
      ? { file, folder: relative(projectRoot, join(projectRoot, dirname(file), name)).split("/")[0] }
      : { file, package: name },
  );
}

test("every form of import is seen", () => {
  const text =
    'import "../events/a.ts";\nexport { b } from "./b.ts";\nawait import("../infra/c.ts");\nimport type { D } from "zod";';
  expect(importsOf({ file: "shared/x.ts", text }).map((found) => found.folder ?? found.package)).toEqual([
    "events",
    "shared",
    "infra",
    "zod",
  ]);
});

test.each(Object.entries(MAY_IMPORT))("%s imports only from %j", (folder, allowed) => {
  const imports = sourcesOf(folder).flatMap(importsOf);
  expect(imports.length).toBeGreaterThan(0);
  expect(
    imports.filter((found) => found.folder && ![folder, "package.json", ...allowed].includes(found.folder)),
  ).toEqual([]);
});

test("shared does no I/O and reads no clock", () => {
  const sources = sourcesOf("shared");
  expect(
    sources.flatMap(importsOf).filter((found) => found.package && !PURE.includes(found.package)),
  ).toEqual([]);
  const impure =
    /Date\.now|new Date\(\)|performance\.now|Math\.random|\bprocess\.(env|stdout|stderr|hrtime)|setTimeout\(/;
  expect(sources.filter(({ text }) => impure.test(text)).map(({ file }) => file)).toEqual([]);
});
