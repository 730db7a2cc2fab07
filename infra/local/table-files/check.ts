// LevelDB takes a folder with no CURRENT file for a new table, and deletes the data in it. It also opens without
// a log that is missing. So the files are checked first, and none is changed unless all the data is there.
import { copyFileSync, existsSync, readdirSync, readFileSync, truncateSync } from "node:fs";
import { basename, join } from "node:path";
import { codeOf, InputError, messageOf } from "../../../shared/input-error.ts";
import { replaceFileSync } from "../../../shared/system/replace-file.ts";
import { pathsIn, restoreOrReset } from "../state.ts";
import { changesIn, isWholeTable, type LogContents, readLog, readManifest } from "./leveldb-format.ts";
import { isLog, readSyncedSizes, syncedSizesFile } from "./synced-logs.ts";

class Damage extends Error {}

/** A file whose end is a write that a crash cut short, and how much of it is good. */
interface TornFile {
  path: string;
  goodBytes: number;
}

const numberIn = (name: string) => Number(/\d+/.exec(name)?.[0]);
const fileName = (number: number, ending: string) => `${String(number).padStart(6, "0")}.${ending}`;
const endOf = (records: LogContents["records"]) => records.at(-1)?.end ?? 0;

function read(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new Damage(`its file ${basename(path)} is missing`);
    throw new InputError(`cannot read the local cluster's table: ${messageOf(error)}`);
  }
}

function checkLogs(directory: string, names: readonly string[], firstLog: number): TornFile[] {
  const synced = readSyncedSizes(directory);
  const logs = new Set([...names.filter(isLog), ...Object.keys(synced ?? {})]);
  if (firstLog > 0) logs.add(fileName(firstLog, "log"));
  const torn: TornFile[] = [];
  let next: bigint | undefined;
  for (const name of [...logs].sort((a, b) => numberIn(a) - numberIn(b))) {
    if (numberIn(name) < firstLog) continue;
    const path = join(directory, name);
    const bytes = read(path);
    const { records, garbled } = readLog(bytes);
    // After a power cut, a log can have kept changes that follow some which the log before it has lost.
    const [first, last] = [records[0], records.at(-1)];
    const follows = !first || next === undefined || changesIn(first.data).first === next;
    const goodBytes = follows && torn.length === 0 ? endOf(records) : 0;
    const isIntact = synced ? goodBytes >= (synced[name] ?? 0) : !garbled && goodBytes === endOf(records);
    if (!isIntact) throw new Damage(`its file ${name} is damaged or cut short, at byte ${goodBytes}`);
    if (goodBytes < bytes.length) torn.push({ path, goodBytes });
    if (last) next = changesIn(last.data).next;
  }
  return torn;
}

/** Checks a manifest, and every file that it names. */
function checkFrom(directory: string, names: readonly string[], manifestName: string): TornFile[] {
  const path = join(directory, manifestName);
  const bytes = read(path);
  const contents = readLog(bytes);
  const goodBytes = endOf(contents.records);
  const { firstLog, tables } = readManifest(contents);
  const damaged = new Damage(`its file ${manifestName} is damaged or cut short, at byte ${goodBytes}`);
  if (firstLog === undefined) throw damaged;
  try {
    for (const [number, size] of tables) {
      const name = fileName(number, "ldb");
      const table = read(join(directory, name));
      if (table.length !== size || !isWholeTable(table)) throw new Damage(`its file ${name} is damaged`);
    }
    const torn = checkLogs(directory, names, firstLog);
    return goodBytes < bytes.length ? [...torn, { path, goodBytes }] : torn;
  } catch (error) {
    // A manifest that has lost its end names files that were rightly deleted.
    throw error instanceof Damage && goodBytes < bytes.length ? damaged : error;
  }
}

function checkAndMend(directory: string, names: readonly string[]): string[] {
  const current = join(directory, "CURRENT");
  const named = names.includes("CURRENT")
    ? /^(MANIFEST-\d+)\n$/.exec(read(current).toString())?.[1]
    : undefined;
  const manifests = names
    .filter((name) => /^MANIFEST-\d+$/.test(name))
    .sort((a, b) => numberIn(b) - numberIn(a));
  const manifest = manifests.find((name) => name === named) ?? manifests[0];
  if (!manifest) throw new Damage(`its file ${named ?? "MANIFEST"} is missing`);

  const mended = checkFrom(directory, names, manifest).map(({ path, goodBytes }) => {
    copyFileSync(path, `${path}.torn`);
    truncateSync(path, goodBytes);
    return `dropped a write that a crash left unfinished in ${path}, and kept that file as ${basename(path)}.torn`;
  });
  if (manifest === named) return mended;
  replaceFileSync(current, `${manifest}\n`, { flush: true });
  return [...mended, `wrote ${current} again, which was missing or damaged`];
}

/** Whether any of the files exists that a cluster makes only once it has a table. */
export function hasHadTable(home: string): boolean {
  const { table, spool, hosts, logs } = pathsIn(home);
  return [syncedSizesFile(table), spool, hosts, logs].some((path) => existsSync(path));
}

/** Throws unless the table is new or whole. Returns what it has mended. The table must not be open. */
export function checkTable(home: string): string[] {
  const { table } = pathsIn(home);
  const names = existsSync(table) ? readdirSync(table) : [];
  try {
    if (names.some((name) => /^\d+\.(log|ldb)$/.test(name))) return checkAndMend(table, names);
    if (!hasHadTable(home)) return [];
    throw new Damage(existsSync(table) ? "its data files are missing" : "its folder is missing");
  } catch (error) {
    if (!(error instanceof Damage)) throw error;
    throw new InputError(
      `the local cluster's table, ${table}, cannot be opened without losing jobs: ${error.message}. It has not been changed; ${restoreOrReset(home)}`,
    );
  }
}
