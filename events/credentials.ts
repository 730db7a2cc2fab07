import type { DefaultProviderInit, defaultProvider } from "@aws-sdk/credential-provider-node";
import { MINUTE_MS } from "../shared/units.ts";

type Provider = ReturnType<typeof defaultProvider>;

/** The SDK asks again five minutes before credentials expire. */
const LIFETIME_MS = 10 * MINUTE_MS;

/**
 * The SDK's own credential chain, except that credentials with no expiry are looked up again every five
 * minutes. Systems Manager rotates a host's credentials in a file, which the SDK would read only once.
 */
export function renewingCredentials(clientConfig: DefaultProviderInit["clientConfig"]) {
  return async (...context: Parameters<Provider>): ReturnType<Provider> => {
    const chain = await import("@aws-sdk/credential-provider-node");
    const found = await chain.defaultProvider({ ignoreCache: true, clientConfig })(...context);
    return { ...found, expiration: found.expiration ?? new Date(Date.now() + LIFETIME_MS) };
  };
}
