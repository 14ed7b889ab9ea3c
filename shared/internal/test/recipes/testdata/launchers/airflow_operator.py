"""Airflow's EcsRunTaskOperator, with reattach.

With "defer" it only starts the tasks and prints them. With "trigger" it reads that, and waits as
the triggerer does: in another process, with aiobotocore.
"""

import asyncio
import json
import sys
import threading

import boto3
import jobs
from aiobotocore.session import get_session

ecs, logs = boto3.client("ecs"), boto3.client("logs")
WAITER = {"Delay": 1, "MaxAttempts": 1000}


def describe(arn):
    reply = ecs.describe_tasks(cluster=jobs.CLUSTER, tasks=[arn])
    assert reply["failures"] == [], reply
    return reply["tasks"][0]


def start(numbered):
    number, job = numbered
    mine = {"cluster": jobs.CLUSTER, "startedBy": f"task-instance-{number}"}
    assert ecs.list_tasks(**mine, desiredStatus="RUNNING")["taskArns"] == []
    reply = ecs.run_task(**job.request("airflow") | mine)
    assert reply["failures"] == [], reply
    arn = reply["tasks"][0]["taskArn"]
    # A second try of the operator must find the task, or it would start another.
    found = ecs.list_tasks(**mine, desiredStatus="RUNNING")["taskArns"]
    task = describe(arn)
    assert found == [arn] or task["desiredStatus"] == "STOPPED", found
    return {"kind": job.kind, "arn": arn, "container": task["containers"][0]["name"]}


def bad_sign(task):
    reason = task.get("stoppedReason", "")
    if task.get("stopCode") == "TaskFailedToStart" or reason.startswith("Host EC2"):
        return reason
    for container in task["containers"]:
        if container["lastStatus"] == "PENDING" or (
            container["lastStatus"] == "STOPPED" and container.get("exitCode", 1)
        ):
            return container.get("reason", "a container failed")
    return None


def finish(started, tail):
    why = bad_sign(describe(started["arn"]))
    lines = tail.read()
    if why is None:  # the read for XCom does not bear a missing stream
        last = logs.get_log_events(**jobs.stream(started["arn"], started["container"]), limit=1)
        assert jobs.messages(last) == lines[-1:], last
    return jobs.outcome(started["kind"], started["arn"], why is None, lines, why)


def tail_of(started):
    return jobs.Tail(logs, jobs.stream(started["arn"], started["container"]))


def execute(numbered):
    started = start(numbered)
    tail, stopped = tail_of(started), threading.Event()

    def follow():
        while not stopped.wait(jobs.POLL_SECONDS):
            tail.read()

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    ecs.get_waiter("tasks_stopped").wait(cluster=jobs.CLUSTER, tasks=[started["arn"]], WaiterConfig=WAITER)
    stopped.set()
    follower.join()
    return finish(started, tail)


async def trigger(deferred):
    async with get_session().create_client("ecs") as client:
        waiter = client.get_waiter("tasks_stopped")
        await asyncio.gather(
            *(waiter.wait(cluster=jobs.CLUSTER, tasks=[d["arn"]], WaiterConfig=WAITER) for d in deferred)
        )


if sys.argv[1:] == ["trigger"]:
    deferred = json.load(sys.stdin)
    asyncio.run(trigger(deferred))
    jobs.report([finish(started, tail_of(started)) for started in deferred])
else:
    ecs.register_task_definition(**jobs.definition("airflow"))
    jobs.report(jobs.at_once(start if sys.argv[1:] == ["defer"] else execute, list(enumerate(jobs.ALL))))
