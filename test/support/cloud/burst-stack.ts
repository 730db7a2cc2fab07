import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { App, Stack } from "aws-cdk-lib";
import { MachineImage, Vpc } from "aws-cdk-lib/aws-ec2";
import { AwsSolutionsChecks } from "cdk-nag";
import { AgentSettings } from "../../../events/agent-config/schema.ts";
import { Connection } from "../../../events/connection.ts";
import { BurstFile, burstSettingsOf } from "../../../infra/admin/burst-settings.ts";
import { BerthCluster } from "../../../infra/cdk/index.ts";
import { resolveTemplate } from "./template.ts";

function bootOf({ props: { LaunchTemplateData: data } }) {
  const script = data.UserData["Fn::Base64"];
  execFileSync("bash", ["-n"], { input: script });
  const written = (name) => JSON.parse(script.split(`/etc/berth/${name} <<'EOF'\n`)[1].split("\n")[0]);
  return {
    market: data.InstanceMarketOptions?.MarketType,
    config: AgentSettings.parse(written("agent.yaml")),
    connection: Connection.parse(written("cluster.json")),
  };
}

/** A cluster with a pool that bursts, synthesised. Its instances' role has the id `ROLEID`. */
export function burstStack() {
  const outdir = mkdtempSync(join(tmpdir(), "berth-cdk-"));
  try {
    const app = new App({ outdir });
    const stack = new Stack(app, "Main");
    const agentPackage = join(outdir, "agent.tar.gz");
    writeFileSync(agentPackage, "");
    const network = {
      vpcId: "vpc-0123456789abcdef0",
      availabilityZones: ["us-east-1a"],
      privateSubnetIds: ["subnet-0123456789abcdef0"],
    };
    const type = { instanceType: "m7i.large", cpus: 2, memory: "8G", hourlyCost: 0.1 };
    new BerthCluster(stack, "Cluster").addBurstPool({
      pool: "cloud",
      vpc: Vpc.fromVpcAttributes(stack, "Vpc", { ...network, privateSubnetRouteTableIds: ["rtb-1"] }),
      machineImage: MachineImage.latestAmazonLinux2023(),
      agentPackage,
      maxInstances: 3,
      idle: "5m",
      types: [
        { ...type, spot: true },
        { ...type, labels: { tier: "steady" } },
      ],
    });
    app.synth();
    const text = readFileSync(join(outdir, "Main.template.json"), "utf8");
    const raw = JSON.parse(text, (_, value) => (value?.["Fn::GetAtt"]?.[1] === "RoleId" ? "ROLEID" : value));
    const output = [raw.Outputs.Burstcloud.Value["Fn::Join"][1]].flat().join("");
    const template = resolveTemplate(raw);
    const violations = new AwsSolutionsChecks().validateScope(stack).violations;
    return {
      template,
      settings: burstSettingsOf(BurstFile.parse(JSON.parse(output)), "deployed", 0),
      violations: () => violations,
      boots: () => template.all("EC2::LaunchTemplate").map(bootOf),
    };
  } finally {
    rmSync(outdir, { recursive: true, force: true });
  }
}
