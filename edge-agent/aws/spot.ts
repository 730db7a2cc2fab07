import { request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { messageOf } from "../../shared/input-error.ts";
import type { Log } from "../../shared/log.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { parseLine } from "../core/tombstones.ts";

const ANSWER_WITHIN_MS = 5 * SECOND_MS;
const Notice = z.object({ action: z.enum(["terminate", "stop", "hibernate"]), time: z.iso.datetime() });

/**
 * Returns the body, or null for a 404. It never uses a proxy, because none could reach this link-local
 * address.
 */
function call(method: string, url: URL, headers: Record<string, string>): Promise<string | null> {
  return new Promise((resolve, reject) => {
    const options = { method, headers, agent: false, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) };
    request(url, options, (response) => {
      const { statusCode } = response;
      text(response).then((body) => {
        if (statusCode === 200 || statusCode === 404) resolve(statusCode === 200 ? body : null);
        else reject(new Error(`${url.pathname} answered ${statusCode}`));
      }, reject);
    })
      .on("error", reject)
      .end();
  });
}

/** Why the instance is about to be taken away, or null if it is not. */
export async function readInterruption(metadataUrl: string): Promise<string | null> {
  const token = await call("PUT", new URL("/latest/api/token", metadataUrl), {
    "x-aws-ec2-metadata-token-ttl-seconds": "60",
  });
  if (token === null) throw new Error("it gives no token, so it is not EC2's metadata service");
  const body = await call("GET", new URL("/latest/meta-data/spot/instance-action", metadataUrl), {
    "x-aws-ec2-metadata-token": token,
  });
  if (body === null) return null;
  const notice = Notice.safeParse(parseLine(body)).data;
  if (!notice) throw new Error("its answer is not an interruption notice");
  return `spot interruption: EC2 will ${notice.action} the instance at ${notice.time}`;
}

/** Settles with the reason once an interruption is announced. */
export async function untilInterrupted(metadataUrl: string, intervalMs: number, log: Log): Promise<string> {
  for (let failing = false; ; await sleep(intervalMs)) {
    try {
      const reason = await readInterruption(metadataUrl);
      if (reason !== null) return reason;
      failing = false;
    } catch (error) {
      if (!failing)
        log.warn({ error: messageOf(error), metadataUrl }, "cannot watch for a spot interruption");
      failing = true;
    }
  }
}
