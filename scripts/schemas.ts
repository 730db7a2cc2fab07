import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { jsonSchemas } from "../events/json-schemas.ts";

const folder = "events/schemas";
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder);
for (const [name, schema] of jsonSchemas())
  writeFileSync(`${folder}/${name}`, `${JSON.stringify(schema, null, 2)}\n`);
