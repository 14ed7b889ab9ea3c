"""Sets a flow run's state, as Prefect's engine does from inside a task: API FLOW_RUN STATE."""

import json
import sys
import time
import urllib.error
import urllib.request


def call(url, **body):
    """Tries again while the server's SQLite is busy, as Prefect's own client does."""
    request = urllib.request.Request(
        url, json.dumps(body).encode() if body else None, {"Content-Type": "application/json"}
    )
    while True:
        try:
            with urllib.request.urlopen(request) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code != 503:
                raise
            time.sleep(0.2)


if __name__ == "__main__":
    api, run_id, state = sys.argv[1:]
    call(f"{api}/flow_runs/{run_id}/set_state", state={"type": state})
