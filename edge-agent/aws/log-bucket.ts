import { PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { type Connection, clientConfig } from "../../events/connection.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import type { PutChunk } from "../output/stream-shipper.ts";

export function logBucket(connection: Connection): PutChunk {
  const client = new S3Client({
    ...clientConfig(connection),
    forcePathStyle: connection.endpoint !== undefined,
    maxAttempts: 1,
    requestChecksumCalculation: "WHEN_REQUIRED",
  });
  return async (Key, Body) => {
    await client.send(new PutObjectCommand({ Bucket: connection.logBucket, Key, Body }), {
      abortSignal: AbortSignal.timeout(MINUTE_MS),
    });
  };
}
