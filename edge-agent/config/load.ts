import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import { type HostIdentity, readFleet, settingsFor } from "../../events/agent-config/overrides.ts";
import { type AgentConfig, type AgentConfigInput, Settings } from "../../events/agent-config/schema.ts";
import { decodeText } from "../../shared/decode-text.ts";
import type { Document } from "../../shared/document/document.ts";
import { validateDocument } from "../../shared/document/validate.ts";
import { readDocument } from "../../shared/system/read-document.ts";
import { readNamedFile } from "../../shared/system/read-file.ts";
import { KiB } from "../../shared/units.ts";

export const DEFAULT_CONFIG_PATH = "/etc/berth/agent.yaml";

/** A host with no such file has no type, as one file serves hosts of both kinds. */
async function readType(path: string): Promise<string | null> {
  if (!existsSync(path)) return null;
  const text = decodeText(await readNamedFile(path, 4 * KiB), path);
  return text.trim().split("\n")[0]?.trim() || null;
}

function named(settings: Settings, directory: string): AgentConfig {
  return {
    ...settings,
    host: { ...settings.host, name: settings.host.name ?? hostname() },
    // The packages set this, so that a config written for a fleet needs to know nothing of their units.
    cgroups: {
      ...settings.cgroups,
      parent: settings.cgroups.parent ?? (process.env.BERTH_AGENT_CGROUP || null),
    },
    connection: resolve(directory, settings.connection),
    stateDir: resolve(directory, settings.stateDir),
  };
}

/** The config in effect and the indexes of the overrides behind it, for this host or the one described. */
export async function resolveConfig(
  document: Document,
  as: Partial<HostIdentity> = {},
): Promise<{ config: AgentConfig; applied: number[] }> {
  const directory = dirname(resolve(document.source));
  const fleet = readFleet(document);
  const { host } = Settings.parse(fleet.base);
  const name = as.name ?? host.name ?? (process.env.BERTH_AGENT_HOST || hostname());
  const type = as.type ?? host.type ?? (host.typeFile && (await readType(resolve(directory, host.typeFile))));
  const { value, applied } = settingsFor(fleet, { name, type });
  return { config: named(validateDocument(Settings, document, value), directory), applied };
}

/** The config in effect on this host. Any fault in the file is an `InputError` that names its line and key. */
export async function loadConfig(path: string): Promise<AgentConfig> {
  return (await resolveConfig(await readDocument(path))).config;
}

/** The config that these settings give, with no file behind them. */
export function configFrom(settings: Omit<AgentConfigInput, "overrides"> = {}): AgentConfig {
  return named(Settings.parse(settings), process.cwd());
}
