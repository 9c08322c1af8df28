"""Checks that a job can be submitted to Dataflow, and follows it until it has ended.

Beam's own `wait_until_finish` gives up at the first refused request, while the job runs on.
"""

import contextlib
import sys
import time
import uuid
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from seqmill.cache.lock import JobLeftRunning
from seqmill.errors import SpecError

POLL_SECONDS = 5.0

_CONSOLE = "https://console.cloud.google.com/dataflow/jobs"
_FINAL_STATES = {"DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED"}
_POLLS_FOR_A_LATE_ERROR = 10  # the reason for a failure can arrive some time after the state


def check_staging(options: PipelineOptions) -> None:
    """Does what Beam's staging does. Beam would try a refused request again for seven minutes."""
    from apache_beam.io.gcp.gcsio import create_storage_client
    from google.api_core.exceptions import Forbidden, NotFound, Unauthorized

    cloud = options.view_as(GoogleCloudOptions)
    folder = cloud.staging_location or cloud.temp_location
    if not folder.startswith("gs://"):
        return
    bucket, _, path = f"{folder.rstrip('/')}/{uuid.uuid4().hex}"[len("gs://") :].partition("/")
    try:
        trial = create_storage_client(options, not cloud.no_auth).get_bucket(bucket).blob(path)
        trial.upload_from_string(b"")
    except (Forbidden, NotFound, Unauthorized) as error:
        raise SpecError(
            f"Beam cannot stage the job in {folder}: {error.message}\nCheck that the bucket "
            "exists, and that you have roles/storage.legacyBucketReader (for storage.buckets.get) "
            "and roles/storage.objectAdmin on it."
        ) from None
    with contextlib.suppress(Forbidden):  # staging itself deletes nothing
        trial.delete()


class DataflowJob:
    def __init__(self, result: Any, options: PipelineOptions) -> None:
        self._client, self._id = result._runner.dataflow_client, result.job_id()
        cloud = options.view_as(GoogleCloudOptions)
        self._link = f"{_CONSOLE}/{cloud.region}/{self._id}?project={cloud.project}"
        self._last_message_time: Any = None
        self._shown: set[str] = set()
        self._errors: list[str] = []

    def wait_until_finish(self) -> str:
        """Returns or raises only once the job has ended, except for JobLeftRunning."""
        try:
            _say(f"Follow the job at {self._link}")
            state = self._final_state()
        except KeyboardInterrupt:
            self._cancel()
            raise
        for _ in range(_POLLS_FOR_A_LATE_ERROR):
            if state != "FAILED" or self._errors:
                break
            time.sleep(POLL_SECONDS)
            self._show_messages()
        if state == "FAILED" and self._errors:
            # A worker's traceback says more than the summary that follows it.
            raise RuntimeError(max(self._errors, key=lambda text: "Traceback" in text))
        return state

    def _cancel(self) -> None:
        try:
            _say("Cancelling the job. Press Ctrl-C again to stop waiting for that.")
            self._client.modify_job_state(self._id, "JOB_STATE_CANCELLED")
            self._final_state()
        except (Exception, KeyboardInterrupt):
            _say(f"The job may still be running, and keeps its files. See {self._link}")
            raise JobLeftRunning from None

    def _final_state(self) -> str:
        while True:
            state = ""
            try:
                state = self._client.get_job(self._id).current_state.name.removeprefix("JOB_STATE_")
            except Exception as error:
                self._say_once(f"warning: Dataflow did not answer ({error}). Still waiting.")
            if state == "QUEUED":
                self._say_once("The job waits in Dataflow's queue.")
            self._show_messages()
            if state in _FINAL_STATES:
                return state
            time.sleep(POLL_SECONDS)

    def _show_messages(self) -> None:
        since, page = self._last_message_time, None
        with contextlib.suppress(Exception):  # the next poll asks for the same messages again
            while True:
                messages, page = self._client.list_messages(
                    self._id,
                    start_time=since,
                    page_token=page,
                    minimum_importance="JOB_MESSAGE_WARNING",
                )
                for message in messages:
                    self._show(message)
                if not page:
                    return

    def _show(self, message: Any) -> None:
        self._last_message_time = message.time
        kind, text = message.message_importance.name.rpartition("_")[2], message.message_text
        if kind == "ERROR" and text not in self._errors:
            self._errors.append(text)
        if "Traceback (most recent call last)" in text:
            text = "a step failed on a worker. Its traceback is in the job's log."
        self._say_once(f"Dataflow {kind.lower()}: {text}")

    def _say_once(self, text: str) -> None:
        if text not in self._shown:
            self._shown.add(text)
            _say(text)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
