import { type Duration, RemovalPolicy, Validations } from "aws-cdk-lib";
import { AttributeType, BillingMode, ProjectionType, Table } from "aws-cdk-lib/aws-dynamodb";
import { BlockPublicAccess, Bucket, BucketEncryption } from "aws-cdk-lib/aws-s3";
import type { Construct } from "constructs";
import { TABLE_LAYOUT } from "../../store/layout.ts";

function keys(layout: { partitionKey: string; sortKey: string }) {
  return {
    partitionKey: { name: layout.partitionKey, type: AttributeType.STRING },
    sortKey: { name: layout.sortKey, type: AttributeType.STRING },
  };
}

export function createTable(scope: Construct): Table {
  const table = new Table(scope, "Table", {
    ...keys(TABLE_LAYOUT),
    timeToLiveAttribute: TABLE_LAYOUT.timeToLive,
    billingMode: BillingMode.PAY_PER_REQUEST,
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    removalPolicy: RemovalPolicy.RETAIN,
  });
  table.addGlobalSecondaryIndex({
    indexName: TABLE_LAYOUT.listingIndex.name,
    ...keys(TABLE_LAYOUT.listingIndex),
    projectionType: ProjectionType.KEYS_ONLY,
  });
  return table;
}

export function createLogBucket(scope: Construct, retention: Duration | undefined): Bucket {
  const bucket = new Bucket(scope, "Logs", {
    encryption: BucketEncryption.S3_MANAGED,
    blockPublicAccess: BlockPublicAccess.BLOCK_ALL,
    enforceSSL: true,
    // A job's output is deleted when the job expires, so by default the bucket needs no limit of its own.
    lifecycleRules: retention && [{ expiration: retention }],
    removalPolicy: RemovalPolicy.RETAIN,
  });
  Validations.of(bucket).acknowledge({
    id: "AwsSolutions-S1",
    reason: "Following a job's output polls this bucket, so access logs would outgrow the output itself.",
  });
  return bucket;
}
