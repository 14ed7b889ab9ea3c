"""dask-cloudprovider's FargateCluster, in an ECS cluster of its own.

A task has succeeded once it runs, has an address and has logged its first line. It is then
stopped, which makes room for the next.
"""

import asyncio
import dataclasses

import jobs
from aiobotocore.config import AioConfig
from aiobotocore.session import get_session

CLUSTER = "dask-0123"
WORKER = dataclasses.replace(jobs.GOOD, script='echo "hello from $ECSQ_RUN_ID"; exec sleep 600', memory=2048)
# Any size that Fargate takes would fit, so this one waits behind the others until it gives up.
LATE = dataclasses.replace(jobs.NEVER_FITS, memory=2048)


class Cluster:
    def __init__(self, ecs, ec2, logs):
        self.ecs, self.ec2, self.logs = ecs, ec2, logs
        self.may_stop = asyncio.Event()

    async def open(self):
        settings = await self.ecs.list_account_settings(name="taskLongArnFormat", effectiveSettings=True)
        assert settings["settings"][0]["value"] == "enabled"
        await self.ecs.create_cluster(clusterName=CLUSTER, tags=[{"key": "createdBy", "value": "dask-cloudprovider"}])
        definition = jobs.definition("dask", networkMode="awsvpc", requiresCompatibilities=["FARGATE"])
        definition["executionRoleArn"] = "arn:aws:iam::123456789012:role/dask-0123-execution-role"
        self.definition = (await self.ecs.register_task_definition(**definition))["taskDefinition"]["taskDefinitionArn"]
        self.subnets = [subnet["SubnetId"] for subnet in (await self.ec2.describe_subnets())["Subnets"]]

    async def describe(self, arn):
        [task] = (await self.ecs.describe_tasks(cluster=CLUSTER, tasks=[arn]))["tasks"]
        return task

    async def start(self, job):
        network = {"awsvpcConfiguration": {"subnets": self.subnets, "assignPublicIp": "ENABLED"}}
        fargate = {"cluster": CLUSTER, "count": 1, "launchType": "FARGATE", "networkConfiguration": network}
        [task] = (await self.ecs.run_task(**job.request(self.definition) | fargate))["tasks"]
        return task

    async def use(self, job, task):
        arn = task["taskArn"]
        while task["lastStatus"] in ("PENDING", "PROVISIONING"):
            task = await self.describe(arn)  # with no pause
        if task["lastStatus"] != "RUNNING":
            return jobs.outcome(job.kind, arn, False, [], task["stoppedReason"])
        [attachment] = [a for a in task["attachments"] if a["type"] == "ElasticNetworkInterface"]
        ids = [detail["value"] for detail in attachment["details"] if detail["name"] == "networkInterfaceId"]
        [interface] = (await self.ec2.describe_network_interfaces(NetworkInterfaceIds=ids))["NetworkInterfaces"]
        assert interface["Association"]["PublicIp"] and interface["PrivateIpAddresses"][0]["PrivateIpAddress"]
        while not (log := jobs.messages(await self.logs.get_log_events(**jobs.stream(arn), startFromHead=True))):
            await asyncio.sleep(0.1)
        await self.may_stop.wait()
        await self.ecs.stop_task(cluster=CLUSTER, task=arn)
        while (await self.describe(arn))["lastStatus"] == "RUNNING":
            await asyncio.sleep(jobs.POLL_SECONDS)
        return jobs.outcome(job.kind, arn, True, log)

    async def tasks(self):
        """Returns how many tasks a clean-up would count, and those that closing would stop."""
        [cluster] = (await self.ecs.describe_clusters(clusters=[CLUSTER], include=["TAGS"]))["clusters"]
        listed = await self.ecs.list_tasks(cluster=CLUSTER)
        return cluster["runningTasksCount"] + cluster["pendingTasksCount"], listed["taskArns"]


async def main():
    client = get_session().create_client
    unshared = AioConfig(max_pool_connections=100)  # Dask's calls never wait for one another's connection
    async with client("ecs", config=unshared) as ecs, client("ec2") as ec2, client("logs") as logs:
        cluster = Cluster(ecs, ec2, logs)
        await cluster.open()
        tasks = [await cluster.start(WORKER) for _ in range(20)]
        workers = asyncio.gather(*(cluster.use(WORKER, task) for task in tasks))
        late = await cluster.use(LATE, await cluster.start(LATE))
        counted, listed = await cluster.tasks()
        assert counted >= 20 and sorted(listed) == sorted(task["taskArn"] for task in tasks), (counted, listed)
        cluster.may_stop.set()
        outcomes = [*await workers, late]
        assert (await cluster.tasks())[1] == []
        await ecs.delete_cluster(cluster=CLUSTER)
        jobs.report(outcomes)


asyncio.run(main())
