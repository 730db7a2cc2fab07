import { type Connection, clientConfig } from "../../events/connection.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { SecretReader } from "../launch/secrets.ts";

const TIMEOUT_MS = 30 * SECOND_MS;

/** Each SDK client is loaded when a job first needs it. No value is kept. */
export function secretReader(connection: Connection): SecretReader {
  const open = {
    async secretsmanager() {
      const { GetSecretValueCommand, SecretsManagerClient } = await import("./secrets-manager.ts");
      const client = new SecretsManagerClient(clientConfig(connection));
      return async (SecretId: string, abortSignal: AbortSignal) =>
        (await client.send(new GetSecretValueCommand({ SecretId }), { abortSignal })).SecretString;
    },
    async ssm() {
      const { GetParameterCommand, SSMClient } = await import("./ssm.ts");
      const client = new SSMClient(clientConfig(connection));
      return async (Name: string, abortSignal: AbortSignal) =>
        (await client.send(new GetParameterCommand({ Name, WithDecryption: true }), { abortSignal }))
          .Parameter?.Value;
    },
  };
  const stores = new Map<string, ReturnType<typeof open.ssm>>();
  return async ({ store, name }, stopped) => {
    const opening = stores.get(store) ?? open[store]();
    stores.set(store, opening);
    const read = await opening;
    const limit = new AbortController();
    const timer = setTimeout(() => limit.abort(), TIMEOUT_MS);
    stopped.addEventListener("abort", () => limit.abort(), { signal: limit.signal });
    return read(name, limit.signal).finally(() => {
      clearTimeout(timer);
      limit.abort();
    });
  };
}
