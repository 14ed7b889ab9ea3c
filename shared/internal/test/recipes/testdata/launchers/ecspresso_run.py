"""Many of `ecspresso run` at once, each of which registers a revision of the same family."""

import time

import boto3
import jobs
from botocore.config import Config

# No retry, so that the SDK can't hide a registration that ECS refused.
ecs = boto3.client("ecs", config=Config(retries={"total_max_attempts": 1}))
logs = boto3.client("logs")


def run(job):
    definition = ecs.register_task_definition(**jobs.definition("ecspresso"))["taskDefinition"]["taskDefinitionArn"]
    reply = ecs.run_task(**job.request(definition), count=1)
    assert reply["failures"] == [], reply
    task = reply["tasks"][0]
    tail = jobs.Tail(logs, jobs.stream(task["taskArn"]))
    while task["lastStatus"] != "STOPPED":
        time.sleep(jobs.POLL_SECONDS)
        [task] = ecs.describe_tasks(cluster=jobs.CLUSTER, tasks=[task["taskArn"]])["tasks"]
        tail.read()
    assert task["taskDefinitionArn"] == definition, task
    watched = task["containers"][0]
    failed = task.get("stopCode") == "TaskFailedToStart" or watched.get("exitCode") or "reason" in watched
    return jobs.outcome(job.kind, task["taskArn"], not failed, tail.lines, watched.get("reason"))


jobs.report(jobs.at_once(run))
