import { createRequire } from "node:module";
import { SyncedLogs } from "../../table-files/synced-logs.ts";
import { type Callback, type Level, tuneLevel } from "./level.ts";
import { type PlainCall, plainReads } from "./plain-reads.ts";
import { type Lock, plainWrites } from "./plain-writes.ts";
import { Writer } from "./writer.ts";

interface Store {
  db: Level;
  getTable(name: string, done: Callback): void;
  getItemDb(table: string): { lock: Lock };
}

interface Validations {
  checkTypes(input: unknown, types: unknown): unknown;
  checkValidations(input: unknown, types: unknown, custom: unknown, store: unknown): void;
}

const load = createRequire(import.meta.url);
const ON_TABLES = ["CreateTable", "DeleteTable", "DescribeTable", "ListTables"];
const ON_ITEMS = [
  "BatchGetItem",
  "BatchWriteItem",
  "DeleteItem",
  "GetItem",
  "PutItem",
  "Query",
  "Scan",
  "UpdateItem",
];

/** Caches the descriptions of tables, which dynalite would read from disk for every item that it touches. */
function withKnownTables(store: Store, known: Map<string, unknown>): Store {
  const getTable = (name: string, done: Callback) => {
    if (known.has(name)) return done(null, known.get(name));
    store.getTable(name, (error, table) => {
      if (!error) known.set(name, table);
      done(error, table);
    });
  };
  return { ...store, getTable };
}

export interface Dynalite {
  /** Its operations by name. One that fails throws `{statusCode, body}`. */
  operations: Map<string, (input: unknown) => Promise<unknown>>;
  plainCalls: Map<string, PlainCall>;
  durable: Writer["durable"];
}

/** dynalite, without its HTTP server. */
export async function openDynalite(path: string): Promise<Dynalite> {
  const store: Store = load("dynalite/db").create({ path, createTableMs: 0, deleteTableMs: 0 });
  const validations: Validations = load("dynalite/validations");
  await store.db.open();
  tuneLevel(store.db);
  const writer = new Writer(store.db, new SyncedLogs(path));
  const tables = new Map<string, unknown>();

  const operation = (name: string, on: Store) => {
    const file = name.replace(/^./, (first) => first.toLowerCase());
    const { types, custom }: Record<string, unknown> = load(`dynalite/validations/${file}`);
    const act: (store: Store, input: unknown, done: Callback) => void = load(`dynalite/actions/${file}`);
    return (input: unknown) =>
      new Promise((resolve, reject) => {
        const typed = validations.checkTypes(input, types);
        validations.checkValidations(typed, types, custom, store);
        act(on, typed, (error, output) => {
          if (on === store) tables.clear();
          if (error) reject(error);
          else resolve(output);
        });
      });
  };
  const forItems = withKnownTables(store, tables);
  const operations = new Map([
    ...ON_TABLES.map((name) => [name, operation(name, store)] as const),
    ...ON_ITEMS.map((name) => [name, operation(name, forItems)] as const),
  ]);
  const plainCalls = {
    ...plainReads(store.db, (name) => tables.has(name)),
    ...plainWrites(store.db, (name) => (tables.has(name) ? store.getItemDb(name).lock : undefined)),
  };
  return {
    operations,
    plainCalls: new Map(Object.entries(plainCalls)),
    durable: writer.durable.bind(writer),
  };
}
