import { createHash, timingSafeEqual } from "node:crypto";
import { Hash } from "@smithy/core/serde";
import { SignatureV4 } from "@smithy/signature-v4";
import { MINUTE_MS } from "../../../shared/units.ts";
import { callerOf, credentialsOf } from "../keys.ts";
import { ApiError, type ApiRequest, type Caller } from "./api.ts";

const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 Credential=([^/]+)\/\d{8}\/([\w-]+)\/([\w-]+)\/aws4_request, ?SignedHeaders=([\w;-]+), ?Signature=([0-9a-f]{64})$/;
const MAX_SKEW_MS = 15 * MINUTE_MS;
const Sha256 = Hash.bind(null, "sha256");

function refusal(why: string): ApiError {
  return new ApiError("InvalidSignatureException", `${why}; the key is in cluster.json, in $BERTH_HOME`, 403);
}

/** Checks AWS Signature Version 4 by signing the request again with the caller's key. Gives the caller, or throws. */
export function signatureChecker(secret: string, now: () => number = Date.now) {
  return async ({ method, path, query, headers, body }: Omit<ApiRequest, "caller">): Promise<Caller> => {
    const [, keyId = "", region = "", service = "", signedNames = "", signature = ""] =
      AUTHORIZATION.exec(headers.authorization ?? "") ?? [];
    const caller = callerOf(keyId);
    if (!caller) throw refusal("the request is not signed with a key of this cluster");

    const date = headers["x-amz-date"] ?? "";
    const signedAt = Date.parse(date.replace(/^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)/, "$1-$2-$3:$4:"));
    if (!(Math.abs(now() - signedAt) <= MAX_SKEW_MS)) throw refusal("the signature has expired");

    // The signer takes this header's word for the body. Only S3's clients may leave a streamed body unsigned.
    const claimed = headers["x-amz-content-sha256"];
    const unsignedBody = service === "s3" && claimed?.includes("UNSIGNED-PAYLOAD");
    if (claimed !== undefined && !unsignedBody && claimed !== createHash("sha256").update(body).digest("hex"))
      throw refusal("the body is not the one that was signed");

    const signer = new SignatureV4({
      credentials: credentialsOf(secret, caller),
      region,
      service,
      sha256: Sha256,
      applyChecksum: false,
      uriEscapePath: false,
    });
    const names = signedNames.split(";");
    const signedAgain = await signer.sign(
      {
        method,
        protocol: "http:",
        hostname: "",
        path,
        query: Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)])),
        headers: Object.fromEntries(names.map((name) => [name, String(headers[name])])),
        body,
      },
      { signingDate: new Date(signedAt), signableHeaders: new Set(names) },
    );
    const expected = signedAgain.headers.authorization?.slice(-signature.length) ?? "";
    if (!timingSafeEqual(Buffer.from(expected), Buffer.from(signature)))
      throw refusal("the signature does not match");
    return caller;
  };
}
