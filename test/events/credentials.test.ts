import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SQSClient } from "@aws-sdk/client-sqs";
import { jest } from "@jest/globals";
import { clientConfig } from "../../events/connection.ts";

test("a client takes up credentials that are rotated in their file, as Systems Manager rotates them", async () => {
  const folder = mkdtempSync(join(tmpdir(), "berth-credentials-"));
  const file = join(folder, "credentials");
  const rotate = (id) => writeFileSync(file, `[default]\naws_access_key_id=${id}\naws_secret_access_key=s\n`);
  Object.assign(process.env, { AWS_SHARED_CREDENTIALS_FILE: file, AWS_CONFIG_FILE: join(folder, "none") });
  delete process.env.AWS_ACCESS_KEY_ID;
  try {
    rotate("first");
    const { credentials } = new SQSClient(clientConfig({ region: "us-east-1" })).config;
    expect((await credentials()).accessKeyId).toBe("first");
    rotate("second");
    jest.spyOn(Date, "now").mockReturnValue(Date.now() + 11 * 60_000);
    expect((await credentials()).accessKeyId).toBe("second");
  } finally {
    jest.restoreAllMocks();
    rmSync(folder, { recursive: true });
  }
});
