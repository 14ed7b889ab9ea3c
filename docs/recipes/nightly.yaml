AWSTemplateFormatVersion: "2010-09-09"
Description: A nightly job through ecsq

Parameters:
  QueueArn: {Type: String, Description: The ecsq stack's output of that name}

Resources:
  Nightly:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: cron(0 2 * * ? *)
      ScheduleExpressionTimezone: UTC
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Ref QueueArn
        RoleArn: !GetAtt SchedulerRole.Arn
        Input: |
          {
            "id": "nightly-etl-<aws.scheduler.scheduled-time>",
            "name": "nightly-etl",
            "cluster": "batch",
            "taskDefinition": "etl",
            "timeout": "36h"
          }

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      Policies:
        - PolicyName: enqueue
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !Ref QueueArn}
