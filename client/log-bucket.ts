import { GetObjectCommand, ListObjectsV2Command, S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";

export interface Bucket {
  /** Lists objects in the order of their keys. */
  list(prefix: string, after?: string): Promise<{ key: string; bytes: number }[]>;
  read(key: string): Promise<Uint8Array>;
}

export function openBucket(settings: S3ClientConfig, name: string): Bucket & { destroy(): void } {
  const client = new S3Client({ ...settings, forcePathStyle: settings.endpoint !== undefined });
  return {
    async list(prefix, after) {
      const objects: { key: string; bytes: number }[] = [];
      let token: string | undefined;
      do {
        const page = await client.send(
          new ListObjectsV2Command({
            Bucket: name,
            Prefix: prefix,
            StartAfter: after,
            ContinuationToken: token,
          }),
        );
        for (const { Key = "", Size = 0 } of page.Contents ?? []) objects.push({ key: Key, bytes: Size });
        token = page.NextContinuationToken;
      } while (token);
      return objects;
    },
    async read(key) {
      const { Body } = await client.send(new GetObjectCommand({ Bucket: name, Key: key }));
      return (await Body?.transformToByteArray()) ?? new Uint8Array();
    },
    destroy: () => client.destroy(),
  };
}
