"""Start the Dask cluster in dask.json, compute on it, and give it back."""

import json
import pathlib
import subprocess

from distributed import Client


def ecsq(*args: str | pathlib.Path, check: bool = True) -> str:
    return subprocess.run(["ecsq", *args], stdout=subprocess.PIPE, text=True, check=check).stdout.strip()


def scheduler_address(run_id: str) -> str:
    status = json.loads(ecsq("wait", "--until", "RUNNING", "--json", run_id, check=False))
    if status["status"] != "RUNNING":
        raise RuntimeError(status["message"])
    return f"tcp://{status['address']}:8786"


run_id = ecsq("submit", pathlib.Path(__file__).with_name("dask.json"))
try:
    with Client(scheduler_address(run_id)) as client:
        client.wait_for_workers(2, timeout=120)
        squares = client.map(pow, range(100), [2] * 100)
        print(run_id, client.submit(sum, squares).result())
finally:
    ecsq("cancel", run_id)
