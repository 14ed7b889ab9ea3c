#!/bin/sh
# A CI step: migrate the database with the image that is about to be deployed.
# usage: migrate.sh IMAGE
set -eu

exec ecsq run --cluster prod --service web --image "$1" \
  --name migrate-web --max-wait 10m --timeout 30m -- ./manage.py migrate
