// Runs in the guest: one JSON request a line in, one answer a line out.
import { spawn } from "node:child_process";
import { createReadStream, openSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";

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

createInterface({ input: createReadStream("", { fd: port }) }).on("line", (line) => {
  const request = JSON.parse(line);
  (request.argv ? run(request) : call(request)).then(
    (result) => send({ id: request.id, result }),
    (error) => send({ id: request.id, error: error.stack ?? String(error) }),
  );
});
send({ id: 0 });
