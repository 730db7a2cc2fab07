import type { AgentConfigInput } from "../../events/agent-config/schema.ts";

export interface Boot {
  /** The `s3://` address of the agent's tarball; null if the image has the agent. */
  agentPackage: string | null;
  region: string;
  /** The text of cluster.json. */
  connection: string;
  config: AgentConfigInput;
  setup: readonly string[];
}

function writeFile(path: string, line: string): string[] {
  return [`cat > ${path} <<'EOF'`, line, "EOF"];
}

/** An instance's user data. If any command fails, the agent is not started, so the host never takes a job. */
export function bootScript({ agentPackage, region, connection, config, setup }: Boot): string[] {
  const install = [
    'package="$(mktemp -d)"',
    `aws s3 cp --region ${region} '${agentPackage}' - | tar -xz --strip-components=1 -C "$package"`,
    'sh "$package/install.sh"',
    'rm -r "$package"',
  ];
  return [
    "set -euo pipefail",
    ...setup,
    ...(agentPackage === null ? [] : install),
    ...writeFile("/etc/berth/agent.yaml", JSON.stringify(config)),
    'echo "BERTH_AGENT_HOST=$(cat /var/lib/cloud/data/instance-id)" > /etc/berth/host.env',
    ...writeFile("/etc/berth/cluster.json", connection),
    "systemctl daemon-reload",
    "systemctl enable --now --no-block berth-agent",
  ];
}
