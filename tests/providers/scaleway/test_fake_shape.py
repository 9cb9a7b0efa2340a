"""The fake says nothing that the recorded API does not, and our code reads the recorded answers."""

import json
import re
from urllib.parse import urlsplit

import pytest
import yaml

from e2cfl.providers.scaleway.prices import listed_types
from e2cfl.providers.testing import MemoryJournal
from tests.fakes.api import Reply


def route_of(method, path, status):
    return method, re.sub("[0-9a-f-]{36}", "ID", path).replace("/block/v1alpha1/", "/block/v1/"), status


def fields(value, path=""):
    """Every (path, JSON type) in a body; a null has no type, and mappings by server type have no keys."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{path}.{'*' if path == '.servers' else key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    yield path, None
    if value is not None:
        yield path, "number" if type(value) in (int, float) else type(value).__name__


@pytest.fixture
def recorded(shared_data):
    return [
        (interaction["request"], interaction["response"])
        for file in sorted((shared_data / "scaleway-cassettes").glob("*.yaml"))
        for interaction in yaml.load(file.read_bytes(), yaml.CSafeLoader)["interactions"]
    ]


def test_the_fakes_replies_have_the_recorded_fields_types_and_states(fake, make_rig, recorded):
    real, actions = {}, {}
    for request, response in recorded:
        body = json.loads(response["body"] or "null")
        key = route_of(request["method"], urlsplit(request["url"]).path, response["code"])
        real.setdefault(key, set()).update(fields(body))
        if server := (body or {}).get("server"):
            actions[server["state"]] = server["allowed_actions"]
    faked = []

    def listen(call, perform):
        reply = perform()
        body = json.loads(reply.body or "null") if isinstance(reply.body, bytes) else reply.body
        faked.append((route_of(call.method, call.path, reply.status), body))
        return reply

    fake.interfere = listen
    rig, journal = make_rig(ipv6=True), MemoryJournal()
    request = rig.request(1)
    fake.prices["fr-par-1", "DEV1-S"] = None
    rig.provider.create(request, journal)
    rig.provider.power_off(request.label, journal)
    rig.release(journal.resources())

    # The recorded servers, addresses and volumes have no tags, and their groups no members.
    unrecorded = re.compile(r"\.tags\[\]|^\.security_group\.servers\[\]")
    compared = [(key, body) for key, body in faked if key in real]
    invented = {
        (key, field)
        for key, body in compared
        for field in set(fields(body)) - real[key]
        if not unrecorded.search(field[0])
    }
    assert invented == set()
    assert len({key for key, _ in compared}) >= 16
    servers = [body["server"] for _, body in compared if body and "server" in body]
    assert {server["state"]: server["allowed_actions"] for server in servers} == actions


def test_the_recorded_catalogue_gives_the_price_of_an_l4(fake, make_rig, recorded):
    (catalogue,) = [response["body"] for request, response in recorded if "product-catalog" in request["url"]]
    fake.interfere = lambda call, perform: (
        Reply(json.loads(catalogue)) if "catalog" in call.path else perform()
    )
    rig = make_rig(commercial_type="L4-1-24G")
    (offer,) = rig.provider.quote(rig.request(1))
    assert offer.price_per_hour == pytest.approx(0.013125 * 60 + 125 * 0.00013 + 0.005)
    assert offer.price_per_started_hour == pytest.approx(125 * 0.00013 + 0.005)


def test_the_offline_list_agrees_with_the_recorded_catalogue(recorded):
    (catalogue,) = [response["body"] for request, response in recorded if "product-catalog" in request["url"]]
    for product in json.loads(catalogue)["products"]:
        money, listed = product["price"]["retail_price"], listed_types()[product["product"]].price
        euros, is_hourly = money["units"] + money["nanos"] / 1e9, product["unit_of_measure"]["unit"] == "hour"
        expected = (euros, euros) if is_hourly else (euros * 60, 0)
        assert (listed.per_hour, listed.per_started_hour) == pytest.approx(expected, abs=1e-6)
