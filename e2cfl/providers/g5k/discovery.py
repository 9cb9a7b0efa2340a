"""Listing e2cfl's jobs on every site, when some site is down on many days."""

from pathlib import Path

from e2cfl.errors import ProviderError
from e2cfl.providers.base import Context
from e2cfl.providers.g5k.api import CALLS_AT_ONCE, Api, Refused
from e2cfl.providers.g5k.credentials import FILE_NAME
from e2cfl.providers.g5k.jobs import SiteJobs
from e2cfl.providers.values import Resource
from e2cfl.system.files import private_folder
from e2cfl.system.parallel import try_each


def mark_in_use(context: Context, site: str) -> None:
    """Make the site's outage an error and not a warning, until it is seen to hold no job."""
    private_folder(context.state_dir)
    _mark(context, site).touch()


def list_everywhere(api: Api, context: Context) -> list[Resource]:
    sites = api.sites()
    found: dict[str, list[Resource]] = {}

    def list_site(site: str) -> None:
        try:
            found[site] = SiteJobs(api, site).resources()
        except Refused as refusal:
            # A site that is still being built has no jobs to list.
            if refusal.status != 404 or _mark(context, site).exists():
                raise
        if not found.get(site):
            _mark(context, site).unlink(missing_ok=True)

    outages = try_each(list_site, sorted(sites), CALLS_AT_ONCE)
    for site, error in outages:
        message = f"jobs in {site}, if any, are not listed. {error.message}"
        hint = f"try later, or add the site to `excluded_sites` in ~/{FILE_NAME}"
        # A job that is missing from the list would be taken for gone.
        if _mark(context, site).exists() or not found:
            raise ProviderError(message, hint)
        context.progress.warn(f"{message}; {hint}")
    return [resource for site in sites for resource in found.get(site, ())]


def _mark(context: Context, site: str) -> Path:
    return context.state_dir / f"{site}.in-use"
