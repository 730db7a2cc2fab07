import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const server = join(
  process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"),
  "berth-test/moto/bin/moto_server",
);

export const motoMissing = !existsSync(server) && "moto is not installed; run .ci/install.d/moto.sh";

/** Starts moto on a free loopback port. `connection` is what `clientConfig` takes. */
export async function startMoto() {
  const child = spawn(server, ["-H", "127.0.0.1", "-p", "0"], { stdio: ["ignore", "ignore", "pipe"] });
  const endpoint = await new Promise((resolve, reject) => {
    let said = "";
    const listen = (chunk) => {
      said += chunk;
      const found = /(http:\/\/127\.0\.0\.1:\d+)\s/.exec(said);
      if (!found) return;
      child.stderr.off("data", listen).resume();
      resolve(found[1]);
    };
    child.stderr.on("data", listen);
    child.once("exit", () => reject(new Error(`moto did not start: ${said}`)));
  });
  const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
  return {
    endpoint,
    connection: { endpoint, region: "us-east-1", credentials },
    async stop() {
      child.kill("SIGKILL");
      await once(child, "exit");
    },
  };
}
