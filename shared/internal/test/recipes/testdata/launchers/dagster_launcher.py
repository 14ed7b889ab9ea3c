"""Dagster's EcsRunLauncher, with its monitor."""

import os
import time

import boto3
import jobs

ecs, logs = boto3.client("ecs"), boto3.client("logs")


def own_task():
    """Starts the daemon's own task as its service would: straight in ECS, and outside the room."""
    direct = boto3.client("ecs", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    container = {"name": "daemon", "image": "dagster", "memory": 8, "command": ["sleep", "600"]}
    direct.register_task_definition(family="daemon", containerDefinitions=[container])
    return direct.run_task(cluster=jobs.CLUSTER, taskDefinition="daemon")["tasks"][0]["taskArn"]


def describe(arn):
    return ecs.describe_tasks(cluster=jobs.CLUSTER, tasks=[arn])["tasks"][0]


def launch(job):
    reply = ecs.run_task(**job.request("dagster") | {"cluster": daemon["clusterArn"]})
    assert reply["failures"] == [], reply
    task = reply["tasks"][0]
    assert task["clusterArn"] == daemon["clusterArn"], task
    while (task := describe(task["taskArn"]))["lastStatus"] != "STOPPED":
        time.sleep(jobs.POLL_SECONDS)
    succeeded = all(container.get("exitCode") == 0 for container in task["containers"])
    log = jobs.Tail(logs, jobs.stream(task["taskArn"])).read()
    return jobs.outcome(job.kind, task["taskArn"], succeeded, log, task["stoppedReason"])


daemon = describe(own_task())
ecs.describe_task_definition(taskDefinition=daemon["taskDefinitionArn"])
ecs.register_task_definition(**jobs.definition("dagster"))
outcomes = jobs.at_once(launch)
ecs.stop_task(cluster=jobs.CLUSTER, task=daemon["taskArn"])
jobs.report(outcomes)
