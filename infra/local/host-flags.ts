import { merge, readFleet } from "../../events/agent-config/overrides.ts";
import { Settings } from "../../events/agent-config/schema.ts";
import { isMapping } from "../../shared/document/document.ts";
import { examine } from "../../shared/document/validate.ts";
import { InputError } from "../../shared/input-error.ts";
import { readDocument } from "../../shared/system/read-document.ts";
import { quoted } from "../../shared/text.ts";
import type { LocalHost } from "./hosts.ts";

export interface HostFlags {
  config?: string;
  cpus?: string;
  mem?: string;
  label?: string[];
}

function parseLabel(text: string): [string, string] {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined)
    throw new InputError(`--label ${quoted(text)}: write NAME=VALUE`);
  return [name, value];
}

function checked(flag: string, settings: object): object {
  const result = examine(Settings, settings);
  if (!result.ok) throw new InputError(`${flag}: ${result.faults[0]?.message}`);
  return settings;
}

/** The agent settings that the flags give, over those of `--config`. Undefined if there are none. */
export async function settingsFrom({
  config,
  cpus,
  mem,
  label,
}: HostFlags): Promise<LocalHost["settings"] | undefined> {
  const layers: object[] = [];
  if (config !== undefined) {
    const { base, overrides } = readFleet(await readDocument(config));
    layers.push({ ...base, overrides });
  }
  if (cpus !== undefined) layers.push(checked("--cpus", { cpus: { offer: cpus } }));
  if (mem !== undefined) layers.push(checked("--mem", { memory: { offer: mem } }));
  if (label) layers.push(checked("--label", { host: { labels: Object.fromEntries(label.map(parseLabel)) } }));
  const settings = layers.reduce<unknown>(merge, undefined);
  return isMapping(settings) ? settings : undefined;
}
