import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { ReportBatch } from "../../events/reports.ts";

const md5 = (text) => createHash("md5").update(text).digest("hex");

/** Stands where the control plane would, so that a test can send any command and cut any service. */
export class AgentServices {
  reports = [];
  objects = new Map();
  /** Holds `sqs` or `s3` while that service is unreachable. */
  cut = new Set();
  onReport = () => {};
  #queue = [];
  #poll = null;
  #server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => null);
    const service = request.method === "PUT" ? "s3" : "sqs";
    if (body === null || this.cut.has(service)) response.destroy();
    else if (service === "sqs")
      this.#call(request.headers["x-amz-target"].split(".")[1], JSON.parse(body), response);
    else {
      this.objects.set(decodeURIComponent(request.url.split("?")[0]).replace("/logs/", ""), body);
      response.end();
    }
  });

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    const endpoint = `http://127.0.0.1:${this.#server.address().port}`;
    return {
      version: 1,
      region: "us-east-1",
      endpoint,
      credentials: { accessKeyId: "testing", secretAccessKey: "testing" },
      bus: "bus",
      table: "table",
      logBucket: "logs",
      reportsQueueUrl: `${endpoint}/0/reports`,
      hostQueueUrlPrefix: `${endpoint}/0/host-`,
    };
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  enqueue(...bodies) {
    this.#queue.push(...bodies);
    this.#deliver();
  }

  /** Forgets the long poll of an agent that has been killed. */
  dropPoll() {
    this.#poll?.destroy();
    this.#poll = null;
  }

  #deliver() {
    if (!this.#poll || this.#queue.length === 0 || this.cut.has("sqs")) return;
    const Messages = this.#queue
      .splice(0, 10)
      .map((Body) => ({ Body, MD5OfBody: md5(Body), ReceiptHandle: "h" }));
    this.#poll.end(JSON.stringify({ Messages }));
    this.#poll = null;
  }

  #call(action, input, response) {
    const answer = (value) => response.end(JSON.stringify(value));
    response.setHeader("content-type", "application/x-amz-json-1.0");
    if (action === "ReceiveMessage") {
      this.#poll = response;
      const timer = setTimeout(() => answer({}), 1000 * input.WaitTimeSeconds);
      response.on("close", () => {
        clearTimeout(timer);
        if (this.#poll === response) this.#poll = null;
      });
      return this.#deliver();
    }
    if (action === "SendMessage") {
      for (const report of ReportBatch.parse(JSON.parse(input.MessageBody))) {
        this.reports.push(report);
        this.onReport(report);
      }
      return answer({ MD5OfMessageBody: md5(input.MessageBody) });
    }
    if (action === "DeleteMessageBatch") return answer({ Successful: [], Failed: [] });
    response.statusCode = 400;
    return answer({ __type: "AccessDeniedException", message: `a host may not call ${action}` });
  }
}
