// Where dynalite keeps a table's items and index rows in LevelDB.
import { hash } from "node:crypto";
import * as z from "zod";
import { TABLE_LAYOUT } from "../../../../store/layout.ts";

export const KeyText = z.strictObject({ S: z.string().min(1).max(256) });
export const Key = z.strictObject({ pk: KeyText, sk: KeyText });
export type Key = z.infer<typeof Key>;

export const hex = (text: string) => Buffer.from(text).toString("hex");
const scatter = (text: string) => hash("md5", `Outliers${text}`).slice(0, 6);

export const itemArea = (table: string) => `item-${table}~`;
export const indexArea = (table: string) => `index-global~${table}~${TABLE_LAYOUT.listingIndex.name}~`;

/** The start of the keys of one partition, within an area. */
export const partition = (pk: string) => `${scatter(pk)}/${hex(pk)}/`;
export const itemKey = ({ pk, sk }: Key) => `${partition(pk.S)}${hex(sk.S)}/`;
export const indexKey = (listed: Key, { pk, sk }: Key) => itemKey(listed) + scatter(pk.S + sk.S);
