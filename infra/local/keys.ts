import { createHmac } from "node:crypto";
import type { Caller } from "./services/api.ts";

/** A key's id names its owner. It is also the `SenderId` of that caller's messages. */
export function keyIdOf(caller: Caller): string {
  return caller.role === "operator" ? "operator" : `${caller.role}.${caller.name}`;
}

export function callerOf(keyId: string): Caller | null {
  if (keyId === "operator") return { role: "operator" };
  const [, role, name] = /^(tenant|host)\.(.+)$/.exec(keyId) ?? [];
  return name && (role === "tenant" || role === "host") ? { role, name } : null;
}

/** Every key derives from the cluster's one secret, so the endpoint keeps no list of them. */
export function credentialsOf(secret: string, caller: Caller) {
  const accessKeyId = keyIdOf(caller);
  return { accessKeyId, secretAccessKey: createHmac("sha256", secret).update(accessKeyId).digest("hex") };
}

/** The seed of the key pair that jobs' variables are sealed to. No caller's key id has a space in it. */
export function clusterKeySeed(secret: string): string {
  return createHmac("sha256", secret).update("cluster key").digest("hex");
}
