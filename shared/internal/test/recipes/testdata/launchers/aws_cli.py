"""A script of the AWS CLI's run-task, wait and describe-tasks.

The CLI takes a second to start, so each call is for as many tasks as it can be.
"""

import json
import subprocess

import jobs


def aws(*command, **request):
    arguments = ["aws", *command, "--output", "json", "--cli-input-json", json.dumps(request)]
    return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout or "null")


aws("ecs", "register-task-definition", **jobs.definition("cli"))
kinds = {}
for job, count in (jobs.GOOD, 10), (jobs.GOOD, 10), (jobs.FAILS, 1), (jobs.NEVER_FITS, 1):
    kinds |= {task["taskArn"]: job.kind for task in aws("ecs", "run-task", **job.request("cli"), count=count)["tasks"]}

every = {"cluster": jobs.CLUSTER, "tasks": list(kinds)}
aws("ecs", "wait", "tasks-stopped", **every)
streams = {arn: jobs.stream(arn)["logStreamName"] for arn in kinds}
events = aws("logs", "filter-log-events", logGroupName=jobs.LOG_GROUP, logStreamNames=list(streams.values()))["events"]
outcomes = []
for task in aws("ecs", "describe-tasks", **every)["tasks"]:
    arn, succeeded = task["taskArn"], task["containers"][0].get("exitCode") == 0
    log = [event["message"] for event in events if event["logStreamName"] == streams[arn]]
    outcomes.append(jobs.outcome(kinds[arn], arn, succeeded, log, task["stoppedReason"]))
jobs.report(outcomes)
