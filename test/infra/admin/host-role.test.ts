import { createHostRole } from "../../../infra/admin/host-role.ts";

const deployment = {
  name: "berth",
  connection: { region: "us-east-1" },
  policies: { host: "arn:aws:iam::123456789012:policy/host" },
};

test("adding a host again rewrites its role's trust only if its identity has changed", async () => {
  const updates = [];
  let Role;
  const send = async (command) => {
    const { AssumeRolePolicyDocument, PolicyDocument } = command.input;
    if (AssumeRolePolicyDocument && Role)
      throw Object.assign(new Error(), { name: "EntityAlreadyExistsException" });
    // IAM gives documents back URL-encoded.
    Role ??= {
      RoleId: "ID",
      Arn: "arn",
      AssumeRolePolicyDocument: encodeURIComponent(AssumeRolePolicyDocument),
    };
    if (PolicyDocument) updates.push(JSON.parse(PolicyDocument).Statement[0].Principal.Service);
    return { Role };
  };
  const add = (kind) => createHostRole({ send }, deployment, { host: "a", identity: { kind } });
  const first = await add("ssm");
  expect([await add("ssm"), updates]).toEqual([first, []]);
  expect([await add("ec2"), updates]).toEqual([first, ["ec2.amazonaws.com"]]);
});
