import * as z from "zod";
import { Command } from "./commands.ts";
import {
  COMMAND_EXAMPLES,
  FACTS_EXAMPLE,
  NOTICE_EXAMPLES,
  REPORT_EXAMPLES,
  REQUEST_EXAMPLES,
} from "./examples.ts";
import { FactBatch } from "./facts.ts";
import { VERSION } from "./names.ts";
import { NOTICES } from "./notices.ts";
import { Report } from "./reports.ts";
import { REQUESTS } from "./requests.ts";

export interface Contract {
  /** For an event, its `detail-type`. */
  title: string;
  schema: z.ZodType;
  examples: unknown[];
}

function events(schemas: Record<string, z.ZodType>, examples: Record<string, unknown>): Contract[] {
  return Object.entries(schemas).map(([title, schema]) => ({ title, schema, examples: [examples[title]] }));
}

export const CONTRACTS: Contract[] = [
  ...events(REQUESTS, REQUEST_EXAMPLES),
  ...events(NOTICES, NOTICE_EXAMPLES),
  { title: "Command", schema: Command, examples: COMMAND_EXAMPLES },
  { title: "Report", schema: Report, examples: REPORT_EXAMPLES },
  { title: "Facts", schema: FactBatch, examples: [FACTS_EXAMPLE] },
];

/** Each contract as JSON Schema with its examples, by file name. Fields with defaults are optional in them. */
export function jsonSchemas(): Map<string, object> {
  return new Map(
    CONTRACTS.map(({ title, schema, examples }) => [
      `${title.toLowerCase().replaceAll(" ", "-")}.v${VERSION}.json`,
      { title, ...z.toJSONSchema(schema, { io: "input" }), examples },
    ]),
  );
}
