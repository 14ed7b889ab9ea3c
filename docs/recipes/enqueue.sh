#!/bin/sh
# Sends a run to the stack named ecsq, with only the AWS CLI.
set -eu

queue_url=$(aws cloudformation describe-stacks --stack-name ecsq --output text \
  --query "Stacks[0].Outputs[?OutputKey=='QueueUrl'].OutputValue")

aws sqs send-message --queue-url "$queue_url" --message-body '{
  "id": "hello-1",
  "image": "public.ecr.aws/docker/library/busybox:stable",
  "command": ["echo", "hello"]
}'
