"""Prefect's ECS worker, with a real Prefect server.

The worker starts a task and never asks about it again. A flow run reports from its container, as
flow_run.py does here, so the outcomes are the states that the server ends up with.
"""

import dataclasses
import os
import time

import boto3
import flow_run
import jobs

ecs, ec2, logs = boto3.client("ecs"), boto3.client("ec2"), boto3.client("logs")
API = os.environ["PREFECT_API_URL"]
REPORT = f"python -S {flow_run.__file__} {API}"


def definition():
    try:
        found = ecs.describe_task_definition(taskDefinition="prefect")
    except ecs.exceptions.ClientException:
        found = ecs.register_task_definition(**jobs.definition("prefect", networkMode="awsvpc"))
    return found["taskDefinition"]["taskDefinitionArn"]


def network():
    [vpc] = ec2.describe_vpcs(Filters=[{"Name": "isDefault", "Values": ["true"]}])["Vpcs"]
    subnets = ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [vpc["VpcId"]]}])["Subnets"]
    return {"awsvpcConfiguration": {"subnets": [subnet["SubnetId"] for subnet in subnets]}}


def submit(job):
    run_id = flow_run.call(f"{API}/flow_runs/", flow_id=flow, state={"type": "PENDING"})["id"]
    script = f"{REPORT} {run_id} RUNNING; {job.script}; {REPORT} {run_id} COMPLETED"
    job = dataclasses.replace(job, script=script, tags={**job.tags, "prefect.io/flow-run-id": run_id})
    request = job.request(definition()) | {"launchType": "EC2", "networkConfiguration": network()}
    for _ in range(3):
        reply = ecs.run_task(**request)
        if not reply["failures"]:
            assert reply["tasks"][0]["clusterArn"].endswith(jobs.CLUSTER), reply
            return job.kind, run_id, reply["tasks"][0]["taskArn"]
    raise RuntimeError(reply["failures"][0]["reason"])


def await_end(kind, run_id, arn):
    while (state := flow_run.call(f"{API}/flow_runs/{run_id}")["state"])["type"] in ("PENDING", "RUNNING"):
        time.sleep(jobs.POLL_SECONDS)
    assert state["name"] in ("Completed", "Crashed"), state
    log = jobs.Tail(logs, jobs.stream(arn)).read()
    return jobs.outcome(kind, arn, state["name"] == "Completed", log, state["message"])


flow = flow_run.call(f"{API}/flows/", name="jobs")["id"]
jobs.report([await_end(*submitted) for submitted in [submit(job) for job in jobs.ALL]])
