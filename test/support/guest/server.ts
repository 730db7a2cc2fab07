// Runs in the guest: one JSON request a line in, one answer a line out.
import { spawn } from "node:child_process";
import { createReadStream, openSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { Relay } from "./relay.ts";

const port = openSync(process.argv[2], "r+");

function send(message) {
  const bytes = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let sent = 0; sent < bytes.length; ) sent += writeSync(port, bytes, sent);
}

function run({ argv, env, input }) {
  return new Promise((resolve, reject) => {
    const child = spawn(argv[0], argv.slice(1), { env: { ...process.env, ...env } });
    const output = { stdout: "", stderr: "" };
    for (const name of Object.keys(output))
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
    child.stdin.on("error", () => {}).end(input);
    child.on("error", reject).on("close", (exitCode, signal) => resolve({ exitCode, signal, ...output }));
  });
}

async function call({ module, name, args }) {
  return (await import(module))[name](...args);
}

const relay = new Relay(send);
let lastStream = 0;

function listen(port) {
  const server = createServer((socket) => {
    send({ stream: ++lastStream, port });
    relay.carry(lastStream, socket);
  });
  return new Promise((resolve, reject) => server.on("error", reject).listen(port, "127.0.0.1", resolve));
}

createInterface({ input: createReadStream("", { fd: port }) }).on("line", (line) => {
  const request = JSON.parse(line);
  if (request.stream) return relay.receive(request);
  (request.argv ? run(request) : request.port ? listen(request.port) : call(request)).then(
    (result) => send({ id: request.id, result }),
    (error) => send({ id: request.id, error: error.stack ?? String(error) }),
  );
});
send({ id: 0 });
