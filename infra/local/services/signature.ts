import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import { MINUTE_MS } from "../../../shared/units.ts";
import { callerOf, credentialsOf } from "../keys.ts";
import { ApiError, type ApiRequest, type Caller } from "./api.ts";

const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 Credential=([^/]+)\/(\d{8}\/[\w-]+\/([\w-]+)\/aws4_request), ?SignedHeaders=([\w;-]+), ?Signature=([0-9a-f]{64})$/;
const MAX_SKEW_MS = 15 * MINUTE_MS;
const MAX_KEPT_KEYS = 1000;

const sha256 = (data: string | Buffer) => createHash("sha256").update(data).digest("hex");
const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text).digest();

function encode(text: string): string {
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

function canonicalQuery(query: URLSearchParams): string {
  // A space sorts below every encoded character, so a name sorts before the names that it begins.
  const pairs = [...query].map(([name, value]) => `${encode(name)} ${encode(value)}`);
  return pairs.sort().join("&").replaceAll(" ", "=");
}

function refusal(why: string): ApiError {
  return new ApiError("InvalidSignatureException", `${why}; the key is in cluster.json, in $BERTH_HOME`, 403);
}

/** Checks AWS Signature Version 4. Gives the caller, or throws. */
export function signatureChecker(secret: string, now: () => number = Date.now) {
  const signingKeys = new Map<string, Buffer>();
  const signingKey = (caller: Caller, name: string, scope: string) => {
    const kept = signingKeys.get(name);
    if (kept) return kept;
    if (signingKeys.size >= MAX_KEPT_KEYS) signingKeys.clear();
    const first = Buffer.from(`AWS4${credentialsOf(secret, caller).secretAccessKey}`);
    const key = scope.split("/").reduce<Buffer>(hmac, first);
    signingKeys.set(name, key);
    return key;
  };

  return ({ method, path, query, headers, body }: Omit<ApiRequest, "caller">): Caller => {
    const [, keyId = "", scope = "", service, signed = "", signature = ""] =
      AUTHORIZATION.exec(headers.authorization ?? "") ?? [];
    const caller = callerOf(keyId);
    if (!caller) throw refusal("the request is not signed with a key of this cluster");

    const date = headers["x-amz-date"] ?? "";
    const signedAt = Date.parse(date.replace(/^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)/, "$1-$2-$3:$4:"));
    if (!(Math.abs(now() - signedAt) <= MAX_SKEW_MS)) throw refusal("the signature has expired");

    // S3's clients may leave a streamed body unsigned.
    const claimed = headers["x-amz-content-sha256"] ?? "";
    const unsignedBody = service === "s3" && claimed.includes("UNSIGNED-PAYLOAD");
    const lines = signed
      .split(";")
      .map((name) => `${name}:${String(headers[name]).trim().replace(/\s+/g, " ")}\n`);
    const payload = unsignedBody ? claimed : sha256(body);
    const canonical = [method, path, canonicalQuery(query), lines.join(""), signed, payload].join("\n");
    const key = signingKey(caller, `${keyId}/${scope}`, scope);
    const expected = hmac(key, `AWS4-HMAC-SHA256\n${date}\n${scope}\n${sha256(canonical)}`);
    if (!timingSafeEqual(expected, Buffer.from(signature, "hex")))
      throw refusal("the signature does not match");
    return caller;
  };
}
