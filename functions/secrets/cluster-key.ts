import { KeyPair } from "../../events/sealing.ts";
import type { Store } from "../../store/store.ts";
import type { SecretStores } from "../ports.ts";

/** Returns a function that reads the cluster's key pair once, and tries again after a failure. */
export function clusterKeyFrom(stores: SecretStores): () => Promise<KeyPair> {
  let loading: Promise<KeyPair> | null = null;
  return () => {
    loading ??= stores.clusterKeySeed().then(
      (seed) => new KeyPair(seed),
      (error: unknown) => {
        loading = null;
        throw error;
      },
    );
    return loading;
  };
}

/** Puts the cluster's public key where tenants can read it. */
export async function publishKey(control: { store: Store; clusterKey(): Promise<KeyPair> }): Promise<void> {
  const { publicKey } = await control.clusterKey();
  await control.store.clusterKey.put(null, { publicKey });
}
