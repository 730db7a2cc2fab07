import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import * as z from "zod";
import { ApiError, actionOf, denied, inputOf, json, type Service, unsupported } from "./api.ts";

/**
 * Stands in for Secrets Manager and Parameter Store. A secret's value is the file of that name, without a
 * final newline.
 */
export function secretsService(directory: string): Service {
  const read = async (name: string, errorIfMissing: string) => {
    const path = join(directory, name);
    const climbs = name.split("/").includes("..");
    const bytes = climbs ? undefined : await readFile(path).catch(() => undefined);
    if (bytes === undefined)
      throw new ApiError(errorIfMissing, `no file ${name} can be read under ${directory}`);
    const text = legacyHookDecode(bytes);
    // The decoder puts U+FFFD where bytes are not valid. In a valid file, that character is the secret's own.
    if (!isUtf8(bytes) && text.includes("\ufffd"))
      throw new ApiError(
        "ValidationException",
        `${path} is not valid text; save it as UTF-8, or encode binary data with base64`,
      );
    return text.replace(/\r?\n$/, "");
  };

  return async (request) => {
    if (request.caller.role !== "operator") throw denied(request.caller, "read secrets");
    switch (actionOf(request)) {
      case "GetSecretValue": {
        const { SecretId } = inputOf(request, z.object({ SecretId: z.string() }));
        return json({ Name: SecretId, SecretString: await read(SecretId, "ResourceNotFoundException") });
      }
      case "GetParameter": {
        const { Name } = inputOf(request, z.object({ Name: z.string() }));
        return json({
          Parameter: { Name, Type: "SecureString", Value: await read(Name, "ParameterNotFound") },
        });
      }
      default:
        throw unsupported(actionOf(request));
    }
  };
}
