"""The work that every launcher is given, and how it reports on it.

The programs beside this file imitate launchers that can't be installed. Each makes its launcher's
calls and applies its test of success, blind spots included. None knows of ecsq.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

CLUSTER, CONTAINER, LOG_GROUP, LOG_PREFIX = "default", "app", "/jobs", "jobs"
# The launchers' own pause is 6 s or more.
POLL_SECONDS = 0.5


@dataclass
class Job:
    kind: str
    script: str
    memory: int = 512
    tags: dict[str, str] = field(default_factory=dict)

    def request(self, definition):
        container = {"name": CONTAINER, "command": ["sh", "-c", self.script]}
        return {
            "cluster": CLUSTER,
            "taskDefinition": definition,
            "overrides": {"memory": str(self.memory), "containerOverrides": [container]},
            "tags": [{"key": key, "value": value} for key, value in {"kind": self.kind, **self.tags}.items()],
        }


GOOD = Job("good", 'echo "hello from $ECSQ_RUN_ID"; sleep 1')
FAILS = Job("fails", 'echo "hello from $ECSQ_RUN_ID"; exit 3')
NEVER_FITS = Job("never fits", "true", memory=100_000, tags={"ecsq.maxWait": "2s"})
ALL = [GOOD] * 20 + [FAILS, NEVER_FITS]


def definition(family, **more):
    """Returns a task definition that takes a quarter of the test's room."""
    options = {"awslogs-group": LOG_GROUP, "awslogs-stream-prefix": LOG_PREFIX, "awslogs-create-group": "true"}
    logging = {"logDriver": "awslogs", "options": {**options, "awslogs-region": os.environ["AWS_REGION"]}}
    container = {"name": CONTAINER, "image": "busybox", "essential": True, "logConfiguration": logging}
    return {"family": family, "cpu": "1024", "memory": "2048", "containerDefinitions": [container], **more}


def task_id(arn):
    return arn.rsplit("/", 1)[-1]


def stream(arn, container=CONTAINER):
    return {"logGroupName": LOG_GROUP, "logStreamName": f"{LOG_PREFIX}/{container}/{task_id(arn)}"}


def messages(page):
    return [event["message"] for event in page["events"]]


class Tail:
    """Follows a stream, which may not exist yet."""

    def __init__(self, logs, source):
        self.logs, self.query, self.lines = logs, {**source, "startFromHead": True}, []

    def read(self):
        while True:
            try:
                page = self.logs.get_log_events(**self.query)
            except self.logs.exceptions.ResourceNotFoundException:
                return self.lines
            self.lines += messages(page)
            if page["nextForwardToken"] == self.query.get("nextToken"):
                return self.lines
            self.query["nextToken"] = page["nextForwardToken"]


def at_once(function, items=ALL):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def outcome(kind, arn, succeeded, log, why=None):
    return {"kind": kind, "id": task_id(arn), "succeeded": succeeded, "log": log, "why": why}


def report(outcomes):
    print(json.dumps(outcomes))
