"""A FargateCluster whose workers have a size that Fargate refuses, in the cluster that is named.

Dask has made its cluster and its scheduler's definition by then, and removes neither.
"""

import sys

import boto3

ecs = boto3.client("ecs")
NAME = sys.argv[1]
TAGS = [{"key": "createdBy", "value": "dask-cloudprovider"}]


def register(kind, cpu, memory):
    ecs.register_task_definition(
        family=f"{NAME}-{kind}",
        containerDefinitions=[{"name": f"dask-{kind}", "image": "daskdev/dask:latest"}],
        cpu=str(cpu),
        memory=str(memory),
        networkMode="awsvpc",
        requiresCompatibilities=["FARGATE"],
        tags=TAGS,
    )


ecs.create_cluster(clusterName=NAME, tags=TAGS, capacityProviders=["FARGATE", "FARGATE_SPOT"])
register("scheduler", 1024, 4096)
register("worker", 4096, 1024)
