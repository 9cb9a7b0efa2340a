"""A Serverless Job that powers the servers off at the deadline, with a key made for this deployment alone.

The key goes from IAM to Secret Manager, and from there to the job. No host sees it, and no file holds it.
"""

import base64
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any

from scaleway.iam.v1alpha1 import RuleSpecs
from scaleway.jobs.v1alpha2 import (
    CreateSecretsRequestSecretConfig,
    UpdateJobDefinitionRequestCronScheduleConfig,
)

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway.api import every
from e2cfl.providers.scaleway.creation import Creator, resource_name
from e2cfl.providers.scaleway.failures import Unavailable, gone_is_fine
from e2cfl.providers.scaleway.inventory import tag
from e2cfl.providers.scaleway.kinds import JOB_REGION, described_name
from e2cfl.providers.scaleway.waiting import retrying, wait_for

PURPOSE = "deadline"
PERMISSIONS = ["InstancesServerList", "InstancesServerRead", "InstancesServerStop"]
IMAGE = "python:3.13-alpine"
# It runs at the deadline, and again at this interval in case a run fails, until its key expires.
_INTERVAL_MINUTES, _HOURS = 10, 3
_RUN_SECONDS = 300
# A new key or policy takes some seconds to be known everywhere.
_TRIAL_RUNS = 3
_WAY_OUT = "try again, or set `deadline_job: false` to rent without it"


def ensure_deadline_job(creator: Creator, zones: Sequence[str]) -> None:
    """Make it, or move it to the label's expiry."""
    api, label = creator.api, creator.label
    assert label.expires
    project, organization = api.credentials.project, api.organization
    name = described_name(project, label.deployment)

    def ensure(kind: str, location: str, create: Callable[..., Any], **fields: Any) -> str:
        def call(tags: list[str]) -> Any:
            item = create(name=name, description=" ".join(tags), **fields)
            return creator.inventory.kinds[kind].with_tags(item)

        return str(creator.ensure(kind, PURPOSE, location, call).item.id)

    application = ensure("application", "", api.iam.create_application, organization_id=organization)
    rules = [RuleSpecs(condition="", permission_set_names=PERMISSIONS, project_ids=[project])]
    ensure(
        "policy",
        "",
        api.iam.create_policy,
        organization_id=organization,
        application_id=application,
        rules=rules,
    )
    secret = ensure("secret", JOB_REGION, api.secret.create_secret, region=JOB_REGION, protected=False)
    job = ensure(
        "job",
        JOB_REGION,
        api.jobs.create_job_definition,
        region=JOB_REGION,
        cpu_limit=140,
        memory_limit=256,
        local_storage_capacity=1024,
        image_uri=IMAGE,
        job_timeout=f"{_RUN_SECONDS}s",
        startup_command=["python3"],
        args=["-c", "import os; exec(os.environ['E2CFL_PROGRAM'])"],
        environment_variables={
            "E2CFL_PROGRAM": files(__package__).joinpath("deadline_program.py").read_text(),
            "E2CFL_API": api.credentials.api_url,
            "E2CFL_PROJECT": project,
            "E2CFL_ZONES": " ".join(zones),
            "E2CFL_TAG": tag("deployment", label.deployment),
        },
    )
    # The schedule counts in whole minutes, and must not come before the tags' expiry.
    first_run = (
        (label.expires + timedelta(seconds=59.999999)).astimezone(UTC).replace(second=0, microsecond=0)
    )
    _repeated(lambda: _renew_key(creator, application, secret, job, first_run + timedelta(hours=_HOURS)))
    schedule = UpdateJobDefinitionRequestCronScheduleConfig(schedule=_schedule(first_run), timezone="UTC")
    api.jobs.update_job_definition(job_definition_id=job, region=JOB_REGION, cron_schedule=schedule)


def prove_deadline_job(creator: Creator) -> None:
    """Run it once, before anything is rented: only that shows that Scaleway starts it, and its key works."""
    jobs, (entry,) = creator.api.jobs, creator.written("job", PURPOSE)

    def run_once() -> Any:
        (started,) = _repeated(
            lambda: jobs.start_job_definition(job_definition_id=entry.id, region=JOB_REGION).job_runs
        )

        def ended() -> Any:
            run = jobs.get_job_run(job_run_id=started.id, region=JOB_REGION)
            return run if run.state in ("succeeded", "failed", "interrupted") else None

        return wait_for(
            f"a trial run of the job {resource_name(creator.label, PURPOSE)}", ended, _RUN_SECONDS
        )

    for _ in range(_TRIAL_RUNS):
        if (run := run_once()).state == "succeeded":
            return
    cause = run.error_message or run.reason or run.state
    raise ProviderError(f"the job that would stop the servers at the deadline fails: {cause}", _WAY_OUT)


def _renew_key(creator: Creator, application: str, secret: str, job: str, expires: datetime) -> None:
    """Give the job a new key, and then delete the others, so that it is never without one."""
    api = creator.api
    key = api.iam.create_api_key(description=PURPOSE, application_id=application, expires_at=expires)
    data = base64.b64encode(key.secret_key.encode()).decode()
    api.secret.create_secret_version(secret_id=secret, region=JOB_REGION, data=data, disable_previous=True)
    if not api.jobs.list_secrets(job_definition_id=job, region=JOB_REGION).secrets:
        reference = CreateSecretsRequestSecretConfig(secret, "latest", env_var_name="E2CFL_KEY")
        api.jobs.create_secrets(job_definition_id=job, region=JOB_REGION, secrets=[reference])
    for other in every(
        api.iam.list_api_keys, "api_keys", organization_id=api.organization, bearer_id=application
    ):
        # The filter is not trusted with other people's keys.
        if other.application_id == application and other.access_key != key.access_key:
            with gone_is_fine():
                api.iam.delete_api_key(access_key=other.access_key)


def _repeated(call: Callable[[], Any]) -> Any:
    """Repeat calls that the transport will not, since making their objects twice does no harm here."""
    return retrying(call, lambda error: isinstance(error, Unavailable))


def _schedule(first_run: datetime) -> str:
    """Write a cron schedule. Its fields combine freely, so it may also match some harmless other times."""
    runs = [first_run + timedelta(minutes=later) for later in range(0, _HOURS * 60, _INTERVAL_MINUTES)]
    fields = [{getattr(run, unit) for run in runs} for unit in ("minute", "hour", "day", "month")]
    return " ".join([*(",".join(map(str, sorted(values))) for values in fields), "*"])
