import { type Connection, clientConfig } from "../../events/connection.ts";
import type { SecretRef } from "../../events/job-spec.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { SecretReader } from "../launch/secrets.ts";
import { withinTime } from "./within-time.ts";

type Read = (name: string, limit: { abortSignal: AbortSignal }) => Promise<string | undefined>;

const STORES: Record<SecretRef["store"], (connection: Connection) => Promise<Read>> = {
  async secretsmanager(connection) {
    const { GetSecretValueCommand, SecretsManagerClient } = await import("./secrets-manager.ts");
    const client = new SecretsManagerClient(clientConfig(connection));
    return async (SecretId, limit) =>
      (await client.send(new GetSecretValueCommand({ SecretId }), limit)).SecretString;
  },
  async ssm(connection) {
    const { GetParameterCommand, SSMClient } = await import("./ssm.ts");
    const client = new SSMClient(clientConfig(connection));
    return async (Name, limit) =>
      (await client.send(new GetParameterCommand({ Name, WithDecryption: true }), limit)).Parameter?.Value;
  },
};

/**
 * Reads secrets without caching them. Each SDK client is loaded when a job first needs it, to save memory.
 */
export function secretReader(connection: Connection): SecretReader {
  const opened: Partial<Record<SecretRef["store"], Read>> = {};
  return async ({ store, name }) => {
    const read = opened[store] ?? (await STORES[store](connection));
    opened[store] = read;
    return withinTime(20 * SECOND_MS, (limit) => read(name, limit));
  };
}
