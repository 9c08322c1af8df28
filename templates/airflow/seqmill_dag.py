"""Keeps a seqmill cache up to date, and tells training DAGs when it is ready.

Copy this file into your DAGs folder. It does not import seqmill, which needs its own environment.
"""

import dataclasses
import datetime
import hashlib
import json
import logging
import os
import subprocess
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import DAG, Asset, ObjectStoragePath, Param, chain, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

# A vocabulary may learn from a task that has an analysed step.
JOBS = ("analyze", "vocabulary", "deduplicate", "build", "verify")

_BAD_SPEC = 2  # seqmill's exit status when another try cannot help
_JOB_ID = "dataflow_job_id"


@dataclasses.dataclass(frozen=True)
class Local:
    """Runs the seqmill command on Airflow's worker."""

    command: str = "seqmill"
    connection: str | None = None  # for Airflow's own look at the inputs and the cache

    def operator(self, job: str, spec: str, cache: str) -> Any:
        @task(task_id=job)
        def run(params: Mapping[str, Any]) -> None:
            # A list of arguments, so that no shell ever sees a param.
            status = subprocess.run(
                [self.command, *_arguments(job, spec, cache, params)]
            ).returncode
            if status:
                error = AirflowFailException if status == _BAD_SPEC else RuntimeError
                raise error(f"seqmill ended with status {status}. Its message is above.")

        return run()


def _arguments(job: str, spec: str, cache: str, params: Mapping[str, Any]) -> list[str]:
    if job == "verify":
        return ["verify", cache]
    return [
        "vocab" if job == "vocabulary" else job,
        spec,
        f"--cache={cache}",
        *([] if params["seed"] is None else [f"--seed={params['seed']}"]),
        *(f"--only={pattern}" for pattern in params["only"]),
        # A retrained vocabulary would change the ids under every model that uses it.
        *(["--force"] if params["force"] and job == "build" else []),
    ]


@dataclasses.dataclass(frozen=True)
class Dataflow:
    """Launches the Flex Template."""

    template: str  # the gs:// path given to publish.sh
    project: str
    region: str
    environment: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # such as maxWorkers
    connection: str = "google_cloud_default"

    def operator(self, job: str, spec: str, cache: str) -> Any:
        parameters = {
            "job": job,
            "spec": spec,
            "cache": cache,
            "only": "{{ params.only | join(' ') }}",
            "seed": "{{ 'keep' if params.seed is none else params.seed }}",
            "force": "{{ params.force | lower }}" if job == "build" else "false",
        }
        launch = {
            "jobName": _job_name(job, cache),
            "containerSpecGcsPath": self.template,
            "parameters": parameters,
            "environment": dict(self.environment),
        }
        return _launch_operator()(
            task_id=job,
            body={"launchParameter": launch},
            project_id=self.project,
            location=self.region,
            gcp_conn_id=self.connection,
            wait_until_finished=True,
            deferrable=False,  # whatever `default_deferrable` says, since the two conflict
        )


def _job_name(job: str, cache: str) -> str:
    """The same for every try. A launch may then take over the lease of one that never started."""
    return f"seqmill-{job}-{hashlib.sha256(cache.encode()).hexdigest()[:8]}"


def _launch_operator() -> Any:
    """Defined late, since a local DAG does not need Google's provider."""
    from airflow.providers.google.cloud.hooks.dataflow import DataflowJobStatus
    from airflow.providers.google.cloud.links.dataflow import DataflowJobLink
    from airflow.providers.google.cloud.operators.dataflow import DataflowStartFlexTemplateOperator

    class LaunchOrReattachOperator(DataflowStartFlexTemplateOperator):
        """A retry waits for the job of the try before it, unless that job has failed."""

        def execute(self, context: Any) -> None:
            kept = context["task_state_store"]
            place = {"project_id": self.project_id, "location": self.location}
            if job_id := kept.get(_JOB_ID):
                self.job = self.hook.get_job(job_id=job_id, **place)
            if not self.job or self.job["currentState"] in DataflowJobStatus.FAILED_END_STATES:
                self.job = self.hook.launch_job_with_flex_template(body=self.body, **place)
                kept.set(_JOB_ID, job_id := self.job["id"])
            DataflowJobLink.persist(
                context=context, project_id=self.project_id, region=self.location, job_id=job_id
            )
            self.hook.wait_for_done(job_name=self.job.get("name"), job_id=job_id, **place)
            kept.delete(_JOB_ID)  # so that clearing the task launches it again

    return LaunchOrReattachOperator


def _path(url: str, runner: Local | Dataflow) -> ObjectStoragePath:
    """As in Airflow, `s3://CONNECTION@bucket/key` names a connection of its own."""
    parts = urllib.parse.urlsplit(url)
    schemes = ("gs",) if isinstance(runner, Dataflow) else ("gs", "s3")
    is_runners = parts.scheme in schemes and "@" not in parts.netloc
    return ObjectStoragePath(url, conn_id=runner.connection if is_runners else None)


def _version_of(cache: ObjectStoragePath) -> str:
    """Changes when a task is rebuilt, or when mixtures or read-time steps change."""
    version = hashlib.sha256()
    for name in sorted(cache.fs.find(cache.path)):
        inside = name.removeprefix(cache.path.rstrip("/"))
        if inside.startswith("/_seqmill/mixtures/"):
            version.update(inside.encode() + cache.fs.cat_file(name))
        elif inside.endswith("/manifest.json") and not inside.startswith("/_seqmill/"):
            manifest = json.loads(cache.fs.cat_file(name))
            # The rest of a manifest also changes when an input file is only touched.
            parts = [manifest.get(key) for key in ("build_id", "features", "token_preprocessors")]
            version.update(json.dumps([inside, parts]).encode())
    return version.hexdigest()


def seqmill_dag(
    dag_id: str,
    *,
    spec: str,
    cache: str,
    runner: Local | Dataflow,
    wait_for: Sequence[str] = (),
    schedule: Any = None,
    retries: int = 2,
    # Longer than the lease that a crashed cluster job leaves on the cache.
    retry_delay: datetime.timedelta = datetime.timedelta(minutes=20),
) -> DAG:
    """`wait_for` lists the files whose presence says that the inputs are complete."""

    @task.sensor(mode="reschedule", poke_interval=60, timeout=24 * 3600)
    def wait_for_inputs() -> bool:
        return all(_path(path, runner).exists() for path in wait_for)

    asset = Asset(name=dag_id, uri=cache)

    @task(inlets=[asset], outlets=[asset])
    def announce(inlet_events: Any, outlet_events: Any) -> None:
        """Compares with the last event, since an earlier run may have built and then failed."""
        try:
            version = _version_of(_path(cache, runner))
        except (OSError, ValueError, ImportError) as error:
            logging.getLogger(__name__).warning("Cannot tell whether %s changed: %s", cache, error)
            return
        last = inlet_events[asset].ascending(False).limit(1)
        if any(event.extra.get("version") == version for event in last):
            raise AirflowSkipException("The cache has not changed since it was last announced.")
        outlet_events[asset].extra = {"version": version}

    params = {
        "only": Param(
            [],
            type="array",
            items={"type": "string", "pattern": r"^\S+$"},
            description="Names or regular expressions of tasks or mixtures. Empty means all.",
        ),
        "seed": Param(
            None,
            type=["null", "integer"],
            minimum=0,
            description="Seeds the shuffle. If empty, each task keeps its seed.",
        ),
        "force": Param(False, type="boolean", description="Rebuild up-to-date tasks too."),
    }
    with DAG(
        dag_id,
        description=f"Builds {cache}",
        schedule=schedule,
        catchup=False,
        max_active_runs=1,
        params=params,
        default_args={"retries": retries, "retry_delay": retry_delay},
        tags=["seqmill"],
    ) as dag:
        chain(wait_for_inputs(), *(runner.operator(job, spec, cache) for job in JOBS), announce())
    return dag


def _runner_from(settings: Mapping[str, str]) -> Local | Dataflow:
    connection = settings.get("SEQMILL_CONNECTION")
    if template := settings.get("SEQMILL_TEMPLATE"):
        place = settings["SEQMILL_PROJECT"], settings["SEQMILL_REGION"]
        return Dataflow(template, *place, connection=connection or Dataflow.connection)
    return Local(settings.get("SEQMILL_COMMAND", "seqmill"), connection)


if "SEQMILL_SPEC" in os.environ:
    from_environment = seqmill_dag(
        "seqmill",
        spec=os.environ["SEQMILL_SPEC"],
        cache=os.environ["SEQMILL_CACHE"],
        runner=_runner_from(os.environ),
        wait_for=os.environ.get("SEQMILL_WAIT_FOR", "").split(),
        schedule=os.environ.get("SEQMILL_SCHEDULE"),
    )
