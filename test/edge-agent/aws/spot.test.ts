import { once } from "node:events";
import { createServer } from "node:http";
import { untilInterrupted } from "../../../edge-agent/aws/spot.ts";

test("the watch outlasts errors and nonsense, warns once for each spell, and ends only on a notice", async () => {
  const notice = JSON.stringify({ action: "stop", time: "2030-01-01T00:02:00Z" });
  const answers = [[404], [500], [200, "<html>"], [404], [200, "{}"], [200, notice]];
  const server = createServer(({ method }, response) => {
    const [status, body] = method === "PUT" ? [200, "token"] : answers.shift();
    response.writeHead(status).end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const warnings = [];
  const log = { warn: ({ error }) => warnings.push(error) };
  const reason = await untilInterrupted(`http://127.0.0.1:${server.address().port}`, 1, log).finally(() =>
    server.close(),
  );
  expect(reason).toBe("spot interruption: EC2 will stop the instance at 2030-01-01T00:02:00Z");
  expect(warnings).toEqual([expect.stringContaining("500"), "its answer is not an interruption notice"]);
});
