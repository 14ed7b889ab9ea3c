// Reads {principals, requests} and prints what the IAM evaluator says of each request.
// NODE_PATH must lead to @cloud-copilot/iam-simulate.
const fs = require("node:fs");
const { runSimulation } = require("@cloud-copilot/iam-simulate");

async function evaluate({ Principal, Action, Resource, Context }, input) {
  const principal = input.Principals[Principal];
  const outcome = await runSimulation(
    {
      identityPolicies: principal.Policies.map((policy, i) => ({ name: `policy${i}`, policy })),
      resourcePolicy: input.ResourcePolicies[Resource],
      serviceControlPolicies: [],
      resourceControlPolicies: [],
      request: {
        principal: principal.ARN,
        action: Action,
        resource: { accountId: input.Account, resource: Resource },
        contextVariables: { "aws:SecureTransport": "true", ...Context },
      },
    },
    {},
  );
  // A misspelt action, or a resource of the wrong kind, ends up here.
  return outcome.resultType === "error" ? JSON.stringify(outcome.errors) : outcome.overallResult;
}

async function main() {
  const input = JSON.parse(fs.readFileSync(0, "utf8"));
  const verdicts = [];
  for (const request of input.Requests) {
    verdicts.push(await evaluate(request, input));
  }
  console.log(JSON.stringify(verdicts));
}

main();
