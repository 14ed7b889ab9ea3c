AWSTemplateFormatVersion: "2010-09-09"
Description: An ECS cluster of GPU instances that scales from zero

Parameters:
  Scaling:
    Type: String
    Default: managed
    AllowedValues: [managed, metric]
    Description: ECS's managed scaling, or a policy on ecsq's Waiting metric
  EcsqStack: {Type: String, Default: ecsq}
  Subnets: {Type: List<AWS::EC2::Subnet::Id>, Description: Subnets with a route to ECS and the registry}
  InstanceType: {Type: String, Default: g5.xlarge}
  MaxInstances: {Type: Number, Default: 4}
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ecs/optimized-ami/amazon-linux-2023/gpu/recommended/image_id

Conditions:
  Managed: !Equals [!Ref Scaling, managed]
  OnMetric: !Equals [!Ref Scaling, metric]

Resources:
  Cluster:
    Type: AWS::ECS::Cluster
    Properties:
      ClusterName: gpu

  InstanceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role

  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref InstanceRole]

  Instance:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: !Ref Image
        InstanceType: !Ref InstanceType
        IamInstanceProfile: {Arn: !GetAtt InstanceProfile.Arn}
        MetadataOptions: {HttpTokens: required}
        UserData:
          Fn::Base64: !Sub |
            #!/bin/sh
            echo ECS_CLUSTER=${Cluster} >> /etc/ecs/ecs.config

  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      MinSize: "0"
      MaxSize: !Ref MaxInstances
      VPCZoneIdentifier: !Ref Subnets
      LaunchTemplate: {LaunchTemplateId: !Ref Instance, Version: !GetAtt Instance.LatestVersionNumber}
      NewInstancesProtectedFromScaleIn: !If [Managed, true, false]

  # ---- Managed scaling ----

  Provider:
    Type: AWS::ECS::CapacityProvider
    Condition: Managed
    Properties:
      AutoScalingGroupProvider:
        AutoScalingGroupArn: !Ref Group
        ManagedScaling: {Status: ENABLED, TargetCapacity: 100}
        ManagedTerminationProtection: ENABLED

  DefaultProvider:
    Type: AWS::ECS::ClusterCapacityProviderAssociations
    Condition: Managed
    Properties:
      Cluster: !Ref Cluster
      CapacityProviders: [!Ref Provider]
      DefaultCapacityProviderStrategy: [{CapacityProvider: !Ref Provider, Weight: 1}]

  # ---- Scaling on ecsq's metric ----

  RunsWait:
    Type: AWS::CloudWatch::Alarm
    Condition: OnMetric
    Properties:
      Namespace: ecsq
      MetricName: Waiting
      Dimensions: [{Name: Stack, Value: !Ref EcsqStack}, {Name: Cluster, Value: !Ref Cluster}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AddInstance]

  AddInstance:
    Type: AWS::AutoScaling::ScalingPolicy
    Condition: OnMetric
    Properties:
      AutoScalingGroupName: !Ref Group
      PolicyType: StepScaling
      AdjustmentType: ChangeInCapacity
      EstimatedInstanceWarmup: 300
      StepAdjustments: [{MetricIntervalLowerBound: 0, ScalingAdjustment: 1}]

  # Waiting is 0 while the last runs are still running, so it can't scale in alone.
  Idle:
    Type: AWS::CloudWatch::Alarm
    Condition: OnMetric
    Properties:
      Metrics:
        - {Id: work, Expression: "FILL(waiting, 0) + FILL(reserved, 0)"}
        - Id: waiting
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: ecsq
              MetricName: Waiting
              Dimensions: [{Name: Stack, Value: !Ref EcsqStack}, {Name: Cluster, Value: !Ref Cluster}]
            Stat: Maximum
            Period: 60
        - Id: reserved
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/ECS
              MetricName: MemoryReservation
              Dimensions: [{Name: ClusterName, Value: !Ref Cluster}]
            Stat: Maximum
            Period: 60
      EvaluationPeriods: 15
      ComparisonOperator: LessThanOrEqualToThreshold
      Threshold: 0
      TreatMissingData: breaching
      AlarmActions: [!Ref RemoveInstances]

  RemoveInstances:
    Type: AWS::AutoScaling::ScalingPolicy
    Condition: OnMetric
    Properties:
      AutoScalingGroupName: !Ref Group
      PolicyType: StepScaling
      AdjustmentType: ExactCapacity
      StepAdjustments: [{MetricIntervalUpperBound: 0, ScalingAdjustment: 0}]
