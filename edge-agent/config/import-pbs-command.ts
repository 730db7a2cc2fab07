import { stringify } from "yaml";
import { readDocument } from "../../shared/system/read-document.ts";
import { importPbs } from "./pbs/import.ts";

/**
 * `berth-agent import-pbs`. Keys that cannot be converted are listed on stderr, and as comments in a YAML
 * config.
 */
export async function runImportPbs(path: string, options: { json?: boolean }): Promise<void> {
  const { config, notCarriedOver } = importPbs(await readDocument(path));
  const notes = notCarriedOver.map(({ key, reason }) => `  ${key}: ${reason}`);
  if (notes.length > 0) notes.unshift("Not carried over:");
  const comments = ["Converted from a pbs_cgroups file.", ...notes].map((line) => `# ${line}\n`).join("");
  process.stdout.write(
    options.json
      ? `${JSON.stringify(config, null, 2)}\n`
      : comments + stringify(config, { aliasDuplicateObjects: false }),
  );
  process.stderr.write(notes.map((line) => `${line}\n`).join(""));
}
