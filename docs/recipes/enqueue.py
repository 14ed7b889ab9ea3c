"""Send a RunTask request through ecsq, and wait for its result.

QUEUE_URL=... python enqueue.py 2026-03-14
"""

import json
import os
import subprocess
import sys

import boto3

day = sys.argv[1]
sqs = boto3.client("sqs")

request: dict[str, object] = {
    "clientToken": f"etl-{day}",  # the run's id: sending it twice runs it once
    "cluster": "batch",
    "taskDefinition": "etl",
    "overrides": {"containerOverrides": [{"name": "app", "environment": [{"name": "DAY", "value": day}]}]},
}
# Before: ecs.run_task(**request)
body = json.dumps(request)
sent = sqs.send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=body)

wait = ["ecsq", "wait", "--json", "--request", "-", "--message-id", sent["MessageId"]]
waited = subprocess.run(wait, input=body, stdout=subprocess.PIPE, text=True, check=False)
if not waited.stdout:  # a failed run has a status; ecsq's own trouble has none
    waited.check_returncode()
status = json.loads(waited.stdout)
print(status["status"], status.get("exitCode"), status.get("message", ""))
sys.exit(waited.returncode)
