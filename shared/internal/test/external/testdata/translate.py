"""Prints the CloudFormation template that AWS's SAM translator makes of a SAM one.

Usage: translate.py TEMPLATE BUCKET
"""

import json
import sys

from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse


class NoManagedPolicies:
    """The real loader asks IAM for AWS's policies, of which the template names none."""

    def load(self):
        return {}


path, bucket = sys.argv[1:]
with open(path, encoding="utf-8") as source:
    template = yaml_parse(source.read())

# `sam package` does this once it has uploaded the code.
for resource in template["Resources"].values():
    if resource["Type"] == "AWS::Serverless::Function":
        resource["Properties"]["CodeUri"] = f"s3://{bucket}/code.zip"

json.dump(transform(template, {}, NoManagedPolicies()), sys.stdout)
