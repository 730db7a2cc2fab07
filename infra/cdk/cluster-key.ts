import { RemovalPolicy, Validations } from "aws-cdk-lib";
import { Secret } from "aws-cdk-lib/aws-secretsmanager";
import type { Construct } from "constructs";
import { CLUSTER_KEY_FIELD } from "../../events/function-environment.ts";

/**
 * The seed of the key pair that jobs' variables are sealed to. It is in Secrets Manager because AWS's own
 * read-only and Systems Manager policies can read every parameter of Parameter Store.
 *
 * CloudFormation makes a new value whenever these settings change, and jobs that were waiting could then not start.
 */
export function createClusterKey(scope: Construct): Secret {
  const secret = new Secret(scope, "ClusterKey", {
    description: "The private key that opens the variables of this Berth cluster's jobs",
    generateSecretString: {
      secretStringTemplate: "{}",
      generateStringKey: CLUSTER_KEY_FIELD,
      passwordLength: 64,
      excludePunctuation: true,
    },
    // The table outlives the stack, and the variables in it cannot be opened without this key.
    removalPolicy: RemovalPolicy.RETAIN,
  });
  Validations.of(secret).acknowledge({
    id: "AwsSolutions-SMG4",
    reason: "A new key could not open the variables of the jobs that are waiting.",
  });
  return secret;
}
