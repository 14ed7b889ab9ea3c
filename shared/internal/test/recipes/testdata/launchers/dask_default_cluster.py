"""The calls of dask-cloudprovider's FargateCluster when it is given no setting, from start to close.

Its tasks are a real scheduler and a real worker, told to stay on loopback. It prints what they
computed, and what the account has afterwards. With "abandon" it closes only the tasks, as if the
script had died, and the next start has to tidy up.
"""

import json
import os
import socket
import sys
import time
import uuid

import boto3
from distributed import Client

ecs, ec2, iam, logs = (boto3.client(name) for name in ("ecs", "ec2", "iam", "logs"))
NAME = f"dask-{uuid.uuid4().hex[:10]}"
MAKER = "dask-cloudprovider"
TAGS = {"createdBy": MAKER, "cluster": NAME}
ECS_TAGS = [{"key": key, "value": value} for key, value in TAGS.items()]
OTHER_TAGS = [{"Key": key, "Value": value} for key, value in TAGS.items()]
LOG_GROUP = "dask-ecs"
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def listed(client, operation, key, **arguments):
    return [item for page in client.get_paginator(operation).paginate(**arguments) for item in page[key]]


def is_dasks(tags):
    return any(MAKER in tag.values() for tag in tags)


def dasks_resources():
    """Reads every cluster's, definition's and role's tags without asking whether there are any, as Dask does."""
    clusters = ecs.describe_clusters(clusters=listed(ecs, "list_clusters", "clusterArns"), include=["TAGS"])
    definitions = listed(ecs, "list_task_definitions", "taskDefinitionArns")
    by_maker = [{"Name": "tag:createdBy", "Values": [MAKER]}]
    groups = listed(ec2, "describe_security_groups", "SecurityGroups", Filters=by_maker)
    roles = [role["RoleName"] for role in listed(iam, "list_roles", "Roles")]
    return {
        "clusters": [cluster["clusterArn"] for cluster in clusters["clusters"] if is_dasks(cluster["tags"])],
        "definitions": [
            arn
            for arn in definitions
            if is_dasks(ecs.describe_task_definition(taskDefinition=arn, include=["TAGS"])["tags"])
        ],
        "groups": [group["GroupName"] for group in groups if is_dasks(group["Tags"])],
        "roles": [name for name in roles if is_dasks(iam.list_role_tags(RoleName=name)["Tags"])],
    }


def remove(resources):
    for arn in resources["definitions"]:
        ecs.deregister_task_definition(taskDefinition=arn)
    for name in resources["groups"]:
        ec2.delete_security_group(GroupName=name, DryRun=False)
    for name in resources["roles"]:
        for policy in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
            iam.detach_role_policy(RoleName=name, PolicyArn=policy["PolicyArn"])
        iam.delete_role(RoleName=name)
    for arn in resources["clusters"]:
        assert listed(ecs, "list_tasks", "taskArns", cluster=arn, desiredStatus="RUNNING") == []
        ecs.delete_cluster(cluster=arn)


def make_role(suffix, *policies):
    name = f"{NAME}-{suffix}"
    trust = {"Effect": "Allow", "Principal": {"Service": "ecs-tasks.amazonaws.com"}, "Action": "sts:AssumeRole"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=document, Description=suffix, Tags=OTHER_TAGS)
    for policy in policies:
        iam.attach_role_policy(RoleName=name, PolicyArn=f"arn:aws:iam::aws:policy/{policy}")
    return role["Role"]["Arn"]


def make_log_group():
    if LOG_GROUP not in [group["logGroupName"] for group in logs.describe_log_groups()["logGroups"]]:
        logs.create_log_group(logGroupName=LOG_GROUP, tags=TAGS)
        logs.put_retention_policy(logGroupName=LOG_GROUP, retentionInDays=30)


def make_network():
    [vpc] = [vpc["VpcId"] for vpc in ec2.describe_vpcs()["Vpcs"] if vpc["IsDefault"]]
    subnets = [subnet["SubnetId"] for subnet in ec2.describe_subnets()["Subnets"] if subnet["VpcId"] == vpc]
    tags = [{"ResourceType": "security-group", "Tags": OTHER_TAGS}]
    created = ec2.create_security_group(
        GroupName=NAME, Description="Dask", VpcId=vpc, TagSpecifications=tags, DryRun=False
    )
    group = created["GroupId"]
    rule = {"IpProtocol": "TCP", "FromPort": 0, "ToPort": 65535, "UserIdGroupPairs": [{"GroupId": group}]}
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule], DryRun=False)
    return {"awsvpcConfiguration": {"subnets": subnets, "securityGroups": [group], "assignPublicIp": "ENABLED"}}


def register(kind, cpu, memory, roles):
    log = {"region": ecs.meta.region_name, "group": LOG_GROUP, "stream-prefix": NAME, "create-group": "true"}
    container = {
        "name": f"dask-{kind}",
        "image": "daskdev/dask:latest",
        "command": [f"dask-{kind}"],
        "essential": True,
        "cpu": cpu,
        "memory": memory,
        "memoryReservation": memory,
        "resourceRequirements": [],
        "mountPoints": [],
        "ulimits": [{"name": "nofile", "softLimit": 65535, "hardLimit": 65535}],
        "logConfiguration": {"logDriver": "awslogs", "options": {f"awslogs-{key}": log[key] for key in log}},
    }
    registered = ecs.register_task_definition(
        family=f"{NAME}-{kind}",
        containerDefinitions=[container],
        cpu=str(cpu),
        memory=str(memory),
        networkMode="awsvpc",
        requiresCompatibilities=["FARGATE"],
        runtimePlatform={"cpuArchitecture": "X86_64"},
        volumes=[],
        tags=ECS_TAGS,
        **roles,
    )
    return registered["taskDefinition"]["taskDefinitionArn"]


def await_status_other_than(statuses, cluster, arn):
    while True:
        [task] = ecs.describe_tasks(cluster=cluster, tasks=[arn])["tasks"]
        if task["lastStatus"] not in statuses:
            return task
        time.sleep(0.1)


def start_task(common, definition, command):
    """Returns the task's ARN and its public address."""
    guard = [{"name": name, "value": os.environ[name]} for name in ("PYTHONPATH", "REFUSED_HOSTS")]
    override = {"name": command[0], "command": command + ON_LOOPBACK, "environment": guard}
    [task] = ecs.run_task(taskDefinition=definition, overrides={"containerOverrides": [override]}, **common)["tasks"]
    task = await_status_other_than(("PROVISIONING", "PENDING"), common["cluster"], task["taskArn"])
    assert task["lastStatus"] == "RUNNING", task
    [attachment] = task["attachments"]
    ids = [detail["value"] for detail in attachment["details"] if detail["name"] == "networkInterfaceId"]
    [interface] = ec2.describe_network_interfaces(NetworkInterfaceIds=ids)["NetworkInterfaces"]
    return task["taskArn"], interface["Association"]["PublicIp"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def main():
    remove(dasks_resources())
    created = ecs.create_cluster(clusterName=NAME, tags=ECS_TAGS, capacityProviders=["FARGATE", "FARGATE_SPOT"])
    cluster = created["cluster"]["clusterArn"]
    roles = {
        "executionRoleArn": make_role("execution-role", "CloudWatchLogsFullAccess"),
        "taskRoleArn": make_role("task-role"),
    }
    make_log_group()
    network = make_network()
    for_scheduler = register("scheduler", 1024, 4096, roles)
    for_worker = register("worker", 4096, 16384, roles)
    [setting] = ecs.list_account_settings(name="taskLongArnFormat", effectiveSettings=True)["settings"]
    assert setting["value"] == "enabled"

    common = {
        "cluster": cluster,
        "count": 1,
        "launchType": "FARGATE",
        "platformVersion": "LATEST",
        "networkConfiguration": network,
        "tags": ECS_TAGS,
    }
    port = free_port()
    scheduler, host = start_task(common, for_scheduler, ["dask-scheduler", "--port", str(port)])
    address = f"tcp://{host}:{port}"
    worker, _ = start_task(common, for_worker, ["dask-worker", address, "--no-nanny"])
    with Client(address, timeout=90) as client:
        total = client.submit(sum, range(10)).result()

    for arn in (worker, scheduler):
        ecs.stop_task(cluster=cluster, task=arn)
        await_status_other_than(("RUNNING",), cluster, arn)
    if "abandon" not in sys.argv:
        remove(dasks_resources())
    print(total, *(f"{kind}={len(names)}" for kind, names in dasks_resources().items()))


main()
