import { Duration } from "aws-cdk-lib";
import { type IEventBus, Rule, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import type { Function as Lambda } from "aws-cdk-lib/aws-lambda";
import { SqsDestination } from "aws-cdk-lib/aws-lambda-destinations";
import { SqsEventSource } from "aws-cdk-lib/aws-lambda-event-sources";
import type { Construct } from "constructs";
import type { Route } from "../../events/routing.ts";
import type { Queues } from "./queues.ts";

export function wireRoute(
  scope: Construct,
  route: Route,
  { handler, bus, queues }: { handler: Lambda; bus: IEventBus; queues: Queues },
): void {
  switch (route.from) {
    case "bus": {
      // Both the events that never reached the function and those that failed inside it go to this queue.
      const deadLetterQueue = queues.deadLetters.requests;
      handler.configureAsyncInvoke({ onFailure: new SqsDestination(deadLetterQueue) });
      new Rule(scope, route.name, {
        eventBus: bus,
        eventPattern: route.pattern,
        targets: [new LambdaFunction(handler, { deadLetterQueue })],
      });
      return;
    }
    case "queue":
      handler.addEventSource(
        new SqsEventSource(queues[route.queue], {
          batchSize: route.batchSize,
          reportBatchItemFailures: true,
        }),
      );
      return;
    case "schedule": {
      // The next run does everything that a failed one would have done, so a failed run is neither retried
      // nor kept.
      const every = Duration.minutes(route.everyMinutes);
      handler.configureAsyncInvoke({ retryAttempts: 0, maxEventAge: every });
      new Rule(scope, route.name, {
        schedule: Schedule.rate(every),
        targets: [new LambdaFunction(handler, { maxEventAge: every })],
      });
    }
  }
}
