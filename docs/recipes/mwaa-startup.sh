#!/usr/bin/env bash
# The startup script of an Amazon MWAA environment. MWAA sources it on every component, and
# gives Airflow what it exports. Change the bucket and the stack.
program=s3://my-mwaa-bucket/ecsq
export ECSQ_STACK=ecsq

if [ "$MWAA_AIRFLOW_COMPONENT" != webserver ]; then
	dir=$(mktemp -d)
	if aws s3 cp --only-show-errors "$program" "$dir/ecsq" &&
		chmod +x "$dir/ecsq" &&
		exports=$("$dir/ecsq" proxy --background --set maxWait=6h); then
		eval "$exports"
	else
		echo "ecsq did not start, so RunTask is not queued" >&2
	fi
fi
