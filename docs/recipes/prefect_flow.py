"""Fan 200 runs out through ecsq, and gather their results.

QUEUE_URL=... python prefect_flow.py
"""

import json
import os
import subprocess
from dataclasses import dataclass

import boto3
from prefect import flow, runtime, task

sqs = boto3.client("sqs")


@dataclass
class Sent:
    body: str
    message_id: str


@task(retries=3)
def enqueue(shard: int) -> Sent:
    request = {
        "id": f"{runtime.flow_run.id}-{shard}",  # a retried task starts nothing new
        "cluster": "batch",
        "launchType": "EC2",
        "image": "public.ecr.aws/docker/library/busybox:stable",
        "command": ["sh", "-c", "sleep 5 && echo done with $SHARD"],
        "env": {"SHARD": shard},
        "cpu": "1 vCPU",
        "memory": "2 GB",
    }
    body = json.dumps(request)
    return Sent(body, sqs.send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=body)["MessageId"])


@task(retries=3, retry_delay_seconds=30)
def gather(sent: list[Sent]) -> list[dict[str, object]]:
    wait = ["ecsq", "wait", "--json", "--request", "-", *(f"--message-id={s.message_id}" for s in sent)]
    waited = subprocess.run(wait, input="\n".join(s.body for s in sent), stdout=subprocess.PIPE, text=True, check=False)
    statuses = [json.loads(line) for line in waited.stdout.splitlines()]
    if sum("finishedAt" in status for status in statuses) < len(sent):
        raise RuntimeError("the wait was cut short")
    return statuses


@flow(log_prints=True)
def fan_out(shards: int = 200) -> None:
    statuses = gather(enqueue.map(range(shards)).result())
    failures = {s["id"]: s["message"] for s in statuses if s["status"] != "SUCCEEDED"}
    print(f"{len(statuses) - len(failures)} of {shards} runs succeeded")
    if failures:
        raise RuntimeError(failures)


if __name__ == "__main__":
    fan_out()
