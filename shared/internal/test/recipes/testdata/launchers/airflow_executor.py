"""Airflow's AwsEcsExecutor, across a restart of the scheduler.

With "launch" it starts the tasks and prints them. With "adopt" it reads that, and sees them out.
"""

import json
import sys
import time

import boto3
import jobs

ecs, logs = boto3.client("ecs"), boto3.client("logs")


def check_health():
    try:
        ecs.stop_task(cluster=jobs.CLUSTER, task="a" * 32)
    except ecs.exceptions.InvalidParameterException as error:
        assert "task was not found" in str(error), error
    else:
        raise AssertionError("a task that can't exist was stopped")


def launch(job):
    reply = ecs.run_task(**job.request("executor"))
    assert reply["failures"] == [], reply
    task = reply["tasks"][0]
    assert task["lastStatus"] and task["desiredStatus"] and task["containers"][0]["name"], task
    return task["taskArn"]


def has_succeeded(task):
    """Returns None for a task that the executor goes on waiting for."""
    if task["lastStatus"] == "RUNNING" or task["desiredStatus"] == "RUNNING":
        return None
    if "startedAt" not in task:
        return False
    codes = [container.get("exitCode") for container in task["containers"]]
    return None if None in codes else not any(codes)


def see_out(active):
    while active:
        reply = ecs.describe_tasks(cluster=jobs.CLUSTER, tasks=list(active)[:99])
        assert reply["failures"] == [], f"the executor would launch these again: {reply['failures']}"
        for task in reply["tasks"]:
            if (succeeded := has_succeeded(task)) is not None:
                arn = task["taskArn"]
                log = jobs.Tail(logs, jobs.stream(arn)).read()
                yield jobs.outcome(active.pop(arn), arn, succeeded, log, task["stoppedReason"])
        time.sleep(jobs.POLL_SECONDS)


check_health()
if sys.argv[1] == "launch":
    ecs.register_task_definition(**jobs.definition("executor"))
    jobs.report({launch(job): job.kind for job in jobs.ALL})
else:
    jobs.report(list(see_out(json.load(sys.stdin))))
