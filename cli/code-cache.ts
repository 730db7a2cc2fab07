import { createRequire } from "node:module";
import { dirname } from "node:path";
import { Script } from "node:vm";

// A normal import would read every export of these two modules, which loads streams, promises and web crypto.
const { createHash } = process.getBuiltinModule("node:crypto");
const { closeSync, existsSync, fstatSync, mkdirSync, openSync, readFileSync } =
  process.getBuiltinModule("node:fs");

const CHECKSUM_BYTES = 20;
const WRITABLE_BY_OTHERS = 0o022;

/**
 * V8 checks a cache only against the length of its source, and may crash on a damaged one, so we add a
 * checksum.
 */
function checksum(source: Buffer, code: Buffer): Buffer {
  return createHash("sha1").update(source).update(code).digest();
}

/**
 * A cache is executable code, so it is ignored if another user could have written it, as happens under sudo.
 */
function readCache(path: string, source: Buffer): Buffer | undefined {
  try {
    const file = openSync(path, "r");
    const { uid, mode } = fstatSync(file);
    const bytes = readFileSync(file);
    closeSync(file);
    const code = bytes.subarray(CHECKSUM_BYTES);
    const own = uid === process.geteuid?.() && (mode & WRITABLE_BY_OTHERS) === 0;
    return own && checksum(source, code).equals(bytes.subarray(0, CHECKSUM_BYTES)) ? code : undefined;
  } catch {
    return undefined;
  }
}

/** The code that writes is loaded only when it is needed, since one more file to load would slow every start. */
async function writeCacheAtExit(path: string, source: Buffer, script: Script): Promise<void> {
  const { replaceFileSync } = await import("../shared/system/replace-file.ts");
  process.once("exit", (status) => {
    if (status !== 0) return;
    const code = script.createCachedData();
    try {
      if (!existsSync(dirname(path))) mkdirSync(dirname(path), { mode: 0o700 });
      replaceFileSync(path, Buffer.concat([checksum(source, code), code]));
    } catch {
      // If the cache cannot be written, commands still work and only start more slowly.
    }
  });
}

/**
 * Runs a CommonJS bundle, and keeps what V8 compiled during its first good run for the next.
 * Compiling the AWS SDK and zod is otherwise about half of a short command's time.
 */
export async function runWithCodeCache(bundle: string, cache: string): Promise<void> {
  const source = readFileSync(bundle);
  const cachedData = readCache(cache, source);
  const script = new Script(`(function (require) {${source}\n})`, { filename: bundle, cachedData });
  if (!cachedData || script.cachedDataRejected) await writeCacheAtExit(cache, source, script);
  script.runInThisContext()(createRequire(bundle));
}
