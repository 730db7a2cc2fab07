import type * as z from "zod";
import type { JobRef } from "../../events/names.ts";
import { wholeJobOf } from "../../shared/job-array.ts";
import type { SpecRecord } from "../../store/job-record.ts";
import type { Control } from "../control.ts";

/** A part of a spec's item that is sealed to the cluster's own key, since all of a tenant can read that item. */
export class SealedPart<T> {
  /** An array's part is opened once for all its tasks, and kept for as long as its spec is. */
  private readonly opened = new WeakMap<SpecRecord, T>();

  constructor(
    private readonly schema: z.ZodType<T>,
    private readonly placeOfJob: (ref: JobRef) => string,
  ) {}

  /** An array's tasks share its spec. */
  private placeOf({ tenant, jobId }: JobRef): string {
    return this.placeOfJob({ tenant, jobId: wholeJobOf(jobId) });
  }

  async seal(control: Control, ref: JobRef, value: T): Promise<string> {
    const key = await control.clusterKey();
    return key.seal(value, key.publicKey, this.placeOf(ref));
  }

  /** Throws `CannotOpen` if the cluster's key has been replaced since the submit. */
  async open(control: Control, ref: JobRef, record: SpecRecord, sealed: string): Promise<T> {
    const key = await control.clusterKey();
    const value = this.opened.get(record) ?? this.schema.parse(key.open(sealed, this.placeOf(ref)));
    this.opened.set(record, value);
    return value;
  }
}
