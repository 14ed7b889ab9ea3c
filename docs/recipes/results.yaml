AWSTemplateFormatVersion: "2010-09-09"
Description: A queue of the final statuses of an ecsq stack's runs

Parameters:
  EcsqStack: {Type: String, Default: ecsq}

Resources:
  Results:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true

  RunEnded:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [ecsq]
        detail-type: [Run State Change]
        detail:
          stack: [!Ref EcsqStack]
          status: [SUCCEEDED, FAILED, CANCELLED]
      Targets:
        - {Id: results, Arn: !GetAtt Results.Arn, InputPath: $.detail}

  ResultsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Results]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Results.Arn
            Condition: {ArnEquals: {aws:SourceArn: !GetAtt RunEnded.Arn}}

Outputs:
  ResultsUrl:
    Value: !Ref Results
