"""Three flow runs wait for room. A user cancels one and deletes another, and the worker does nothing."""

import dataclasses
import json
import os
import time
import urllib.request

import boto3
import flow_run
import jobs

ecs = boto3.client("ecs")
API = os.environ["PREFECT_API_URL"]


def submit():
    run_id = flow_run.call(f"{API}/flow_runs/", flow_id=flow, state={"type": "PENDING", "name": "Submitting"})["id"]
    job = dataclasses.replace(jobs.NEVER_FITS, tags={"prefect.io/flow-run-id": run_id})
    return f"{API}/flow_runs/{run_id}", ecs.run_task(**job.request("prefect"))["tasks"][0]["taskArn"]


def describe(arn):
    return ecs.describe_tasks(tasks=[arn])["tasks"][0]


ecs.register_task_definition(**jobs.definition("prefect"))
flow = flow_run.call(f"{API}/flows/", name="jobs")["id"]
(_, kept_task), (cancelled, cancelled_task), (deleted, deleted_task) = submit(), submit(), submit()
flow_run.call(f"{cancelled}/set_state", state={"type": "CANCELLING"})
urllib.request.urlopen(urllib.request.Request(deleted, method="DELETE")).close()

while flow_run.call(cancelled)["state"]["type"] == "CANCELLING" or describe(deleted_task)["lastStatus"] != "STOPPED":
    time.sleep(jobs.POLL_SECONDS)
seen = {
    "kept": describe(kept_task)["lastStatus"],
    "cancelled": describe(cancelled_task)["stoppedReason"],
    "its state": flow_run.call(cancelled)["state"]["name"],
    "deleted": describe(deleted_task)["stoppedReason"],
}
print(json.dumps(seen))
