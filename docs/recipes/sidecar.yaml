AWSTemplateFormatVersion: "2010-09-09"
Description: A Prefect worker on Fargate, with ecsq's proxy beside it

Parameters:
  EcsqStack: {Type: String, Default: ecsq}
  ProxyPolicyArn: {Type: String, Description: The ecsq stack's output of that name}
  EcsqImage: {Type: String, Description: An Alpine image with ecsq on its PATH}
  WorkerImage: {Type: String, Description: An image with prefect and prefect-aws}
  PrefectApiUrl: {Type: String}
  PrefectApiKeyArn: {Type: String, Description: The secret that holds the API key}
  WorkPool: {Type: String, Default: ecs}
  FlowRoleArns: {Type: CommaDelimitedList, Description: The task and execution roles of the flow runs}
  Cluster: {Type: String}
  Subnets: {Type: List<AWS::EC2::Subnet::Id>}
  SecurityGroups: {Type: List<AWS::EC2::SecurityGroup::Id>}

Resources:
  ProxySecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: {PasswordLength: 32, ExcludePunctuation: true}

  # ECS can't put a secret inside a variable, so the whole URL is a secret too.
  ProxyUrl:
    Type: AWS::SecretsManager::Secret
    Properties:
      SecretString: !Sub "http://127.0.0.1:4600/{{resolve:secretsmanager:${ProxySecret}}}"

  TaskDefinition:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc # the containers share loopback
      Cpu: "512"
      Memory: "1024"
      TaskRoleArn: !GetAtt TaskRole.Arn
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      ContainerDefinitions:
        - Name: ecsq
          Image: !Ref EcsqImage
          # Its standard output has the secret; its warnings go to standard error.
          Command: [sh, -c, !Sub "exec ecsq --stack ${EcsqStack} proxy --listen 127.0.0.1:4600 >/dev/null"]
          HealthCheck: {Command: [CMD, nc, -z, 127.0.0.1, "4600"], Interval: 5, StartPeriod: 30}
          Secrets:
            - {Name: ECSQ_PROXY_SECRET, ValueFrom: !Ref ProxySecret}
            - {Name: PREFECT_API_KEY, ValueFrom: !Ref PrefectApiKeyArn}
          Environment:
            - {Name: PREFECT_API_URL, Value: !Ref PrefectApiUrl}
          LogConfiguration:
            LogDriver: awslogs
            Options: {awslogs-group: !Ref Logs, awslogs-region: !Ref AWS::Region, awslogs-stream-prefix: worker}
        - Name: worker
          Image: !Ref WorkerImage
          Command: [prefect, worker, start, --pool, !Ref WorkPool]
          DependsOn: [{ContainerName: ecsq, Condition: HEALTHY}]
          Secrets:
            - {Name: AWS_ENDPOINT_URL_ECS, ValueFrom: !Ref ProxyUrl}
            - {Name: AWS_ENDPOINT_URL_CLOUDWATCH_LOGS, ValueFrom: !Ref ProxyUrl}
            - {Name: PREFECT_API_KEY, ValueFrom: !Ref PrefectApiKeyArn}
          Environment:
            - {Name: PREFECT_API_URL, Value: !Ref PrefectApiUrl}
            - {Name: PREFECT_INTEGRATIONS_AWS_ECS_OBSERVER_SQS_QUEUE_NAME, Value: none} # no such queue, so no observer
          LogConfiguration:
            LogDriver: awslogs
            Options: {awslogs-group: !Ref Logs, awslogs-region: !Ref AWS::Region, awslogs-stream-prefix: worker}

  Service:
    Type: AWS::ECS::Service
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref TaskDefinition
      LaunchType: FARGATE
      DesiredCount: 1
      NetworkConfiguration:
        AwsvpcConfiguration: {Subnets: !Ref Subnets, SecurityGroups: !Ref SecurityGroups}

  # It has no ecs:RunTask, so a call that misses the proxy fails instead of jumping the queue.
  TaskRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref ProxyPolicyArn]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ecs:RegisterTaskDefinition, ecs:TagResource, ec2:DescribeVpcs, ec2:DescribeSubnets]
                Resource: "*"
              - Effect: Allow # registering a definition passes its roles
                Action: iam:PassRole
                Resource: !Ref FlowRoleArns
                Condition: {StringEquals: {iam:PassedToService: ecs-tasks.amazonaws.com}}

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ecs-tasks.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy
      Policies:
        - PolicyName: secrets
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: [!Ref ProxySecret, !Ref ProxyUrl, !Ref PrefectApiKeyArn]

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30
