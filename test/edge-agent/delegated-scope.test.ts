import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { enterDelegatedScope } from "../../edge-agent/delegated-scope.ts";
import { tree } from "./discovery/machine.ts";

const scope = `berth-agent-${process.pid}.scope`;
const V2 = "sys/fs/cgroup/cgroup.controllers";
const move = `echo 0::/user.slice/app.slice/${scope} >proc/self/cgroup`;

/** A user's session on cgroup v2, whose busctl notes its call and then runs `reply`. */
function session(reply) {
  const root = tree({
    [V2]: "cpu memory",
    "proc/self/cgroup": "0::/user.slice/session-1.scope",
    "run/bus": "",
    busctl: `#!/bin/sh\ncd "\${XDG_RUNTIME_DIR:?}/.." || exit\necho "$@" >call\n${reply}`,
  });
  return { root, busctl: join(root, "busctl"), runtimeDirectory: join(root, "run") };
}

test("asks for a delegated scope around this process, and waits until systemd has moved it", async () => {
  const slow = session(`(sleep 0.2; ${move}) >/dev/null 2>&1 &`);
  expect(await enterDelegatedScope(slow)).toBe(true);
  expect(readFileSync(join(slow.root, "proc/self/cgroup"), "utf8")).toContain(scope);
  expect(readFileSync(join(slow.root, "call"), "utf8")).toBe(
    "--user call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager " +
      `StartTransientUnit ssa(sv)a(sa(sv)) ${scope} fail 2 PIDs au 1 ${process.pid} Delegate b true 0\n`,
  );
});

test.each([
  ["refuses", "exit 1"],
  ["agrees, and moves nothing", "exit 0"],
  ["does not answer", "sleep 600"],
])("goes on without a scope where systemd %s", async (_, reply) => {
  expect(await enterDelegatedScope(session(reply))).toBe(false);
});

test.each([V2, "run/bus"])("does not ask where there is no %s", async (name) => {
  const lacking = session(move);
  rmSync(join(lacking.root, name));
  expect(await enterDelegatedScope(lacking)).toBe(false);
  expect(existsSync(join(lacking.root, "call"))).toBe(false);
});
