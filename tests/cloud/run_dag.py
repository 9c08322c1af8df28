"""Runs the DAG once in Airflow's own environment, and writes down what came of it."""

import datetime
import json
import os
import sys
from pathlib import Path


def use_dataflow_at(endpoint):
    from airflow.providers.google.cloud.hooks.dataflow import DataflowHook
    from google.api_core.client_options import ClientOptions

    DataflowHook.get_client_options = lambda *_, **__: ClientOptions(api_endpoint=f"{endpoint}/")


def asset_events():
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        return [event.uri for event in session.scalars(select(AssetEvent))]


def main(params, outcome):
    if endpoint := os.environ.get("DATAFLOW_ENDPOINT"):
        use_dataflow_at(endpoint)
    sys.path.insert(0, os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
    from seqmill_dag import from_environment as dag

    described = {
        "order": [task.task_id for task in dag.topological_sort()],
        "retries": {task.retries for task in dag.tasks}.pop(),
        "max_active_runs": dag.max_active_runs,
    }
    for task in dag.tasks:
        task.retries = int(os.environ.get("RETRIES", "0"))
        task.retry_delay = datetime.timedelta(0)  # or a failure would take an hour
    run = dag.test(run_conf=json.loads(params))
    states = {task.task_id: task.state for task in run.get_task_instances()}
    result = described | {"state": run.state, "tasks": states, "events": asset_events()}
    Path(outcome).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
