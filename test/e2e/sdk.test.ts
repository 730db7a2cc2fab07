import { userInfo } from "node:os";
import { EventBridge } from "@aws-sdk/client-eventbridge";
import { SQS } from "@aws-sdk/client-sqs";
import { NOTICES } from "../../events/notices.ts";
import { eventually, isAlive, TestCluster, untilExists } from "../support/cluster.ts";

describe("another scheduler, with only the AWS SDK and the schemas", () => {
  const cluster = new TestCluster();
  const heard = [];
  let events, sqs, QueueUrl;

  beforeAll(async () => {
    const { region, endpoint, credentials } = (await cluster.up()).config;
    events = new EventBridge({ region, endpoint, credentials });
    sqs = new SQS({ region, endpoint, credentials });
    ({ QueueUrl } = await sqs.createQueue({ QueueName: "my-scheduler" }));
    const { Attributes } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["QueueArn"] });
    const EventPattern = JSON.stringify({ source: ["berth.scheduler"], detail: { tenant: ["local"] } });
    await events.putRule({ EventBusName: "berth", Name: "follow", EventPattern });
    await events.putTargets({
      EventBusName: "berth",
      Rule: "follow",
      Targets: [{ Id: "q", Arn: Attributes.QueueArn }],
    });
  });

  afterAll(async () => {
    events?.destroy();
    sqs?.destroy();
    await cluster.destroy();
  });

  async function put(...requests) {
    const Entries = requests.map(([DetailType, detail]) => ({
      EventBusName: "berth",
      Source: "berth.tenant.local",
      DetailType,
      Detail: JSON.stringify({ version: 1, ...detail }),
    }));
    expect((await events.putEvents({ Entries })).FailedEntryCount).toBe(0);
  }

  function submit(jobId, script, more = {}) {
    const spec = { user: userInfo().username, chdir: cluster.work, command: ["sh", "-c", script], ...more };
    return ["Submit Job", { jobId, spec }];
  }

  function hear(wanted) {
    return eventually("an event", async () => {
      if (heard.some(wanted)) return heard.find(wanted);
      const { Messages = [] } = await sqs.receiveMessage({
        QueueUrl,
        MaxNumberOfMessages: 10,
        WaitTimeSeconds: 1,
      });
      for (const { Body, ReceiptHandle } of Messages) {
        const event = JSON.parse(Body);
        heard.push(NOTICES[event["detail-type"]].parse(event.detail));
        await sqs.deleteMessage({ QueueUrl, ReceiptHandle });
      }
      return heard.find(wanted);
    });
  }

  const endOf = (id) => hear((event) => event.id === id && event.endedAt !== null);

  test("submits a job, follows it and cancels it", async () => {
    await put(submit("followed", "sleep 600"));
    const running = await hear(({ id, state }) => id === "followed" && state === "RUNNING");
    expect(running.placement).toHaveLength(1);
    await put(["Cancel Job", { jobId: "followed" }]);
    const end = await endOf("followed");
    expect(end.state).toBe("CANCELLED");
    expect(end.sequence).toBeGreaterThan(running.sequence);
  });

  test("a submit that comes twice, and again after the end, runs once", async () => {
    const request = submit("twice", "echo ran >> runs; exit 4");
    await put(request, request);
    expect(await endOf("twice")).toMatchObject({ state: "FAILED", exitCode: 4 });
    await put(request, ["Cancel Job", { jobId: "twice" }], submit("later", "true"));
    await endOf("later");
    expect(await cluster.status("twice")).toMatchObject({ state: "FAILED", exitCode: 4, attempt: 1 });
    expect(await cluster.written("runs")).toBe("ran");
  });

  test("a cancel that overtakes its submit is final", async () => {
    await put(["Cancel Job", { jobId: "overtaken" }]);
    await eventually("the cancel", async () =>
      (await cluster.spawn(["status", "overtaken"])).stdout.includes("CANCELLED"),
    );
    await put(submit("overtaken", "true"), submit("after-it", "true"));
    await endOf("after-it");
    expect(await cluster.status("overtaken")).toMatchObject({ state: "CANCELLED", attempt: 0 });
  });

  test("a malformed event is rejected by field, and blocks nothing", async () => {
    await put(
      submit("bad", "true", { resources: { cpus: "two" } }),
      submit("lost", "true", { pools: ["nowhere"] }),
      submit("good", "true"),
    );
    expect(await hear(({ requestId }) => requestId === "bad")).toMatchObject({
      field: "spec.resources.cpus",
    });
    expect((await hear(({ requestId }) => requestId === "lost")).reason).toContain("nowhere");
    expect((await endOf("good")).state).toBe("COMPLETED");
  });

  test("an acknowledged submit, and the subscription, outlive kill -9 of the control plane", async () => {
    const { pid } = await cluster.json("local", "status");
    await put(submit("acknowledged", `echo ran >> once; ${untilExists("go")}`));
    process.kill(pid, "SIGKILL");
    await eventually("the control plane to end", () => !isAlive(pid));
    await cluster.up();
    cluster.touch("go");
    expect((await endOf("acknowledged")).state).toBe("COMPLETED");
    expect(await cluster.written("once")).toBe("ran");
  });
});
