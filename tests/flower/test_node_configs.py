"""What each client is given, and what is kept from the others."""

import shutil
from pathlib import Path

import pytest
import yaml

from e2cfl import validate
from e2cfl.errors import E2cflError
from e2cfl.flower.run_config import read_node_config
from e2cfl.runs.resolve import Request
from e2cfl.scenario.client_table import read_client_table
from e2cfl.scenario.load import load_scenario

SILOS = Path(__file__).with_name("silos")
LAYERS = """
layers:
  - {name: cloud, services: [{name: Server}]}
  - name: edge
    services:
      - {name: Clinic, quantity: 2}
      - {name: Lab, %s}
"""


def written(folder, flower, lab="", files=None, asks_if_simulated=False):
    shutil.copytree(SILOS, folder / "app")
    if not asks_if_simulated:
        (folder / "app/silos.py").write_text("")
    files = {
        "s/layers_services.yaml": LAYERS % lab,
        "s/workflow.yaml": f"- hosts: cloud\n  flower: {{clients: edge, {flower}}}",
    } | (files or {})
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def resolved(folder, **overrides):
    request = Request(place="simulate", folder=folder / "app", scenario=load_scenario(folder / "s"))
    return request.draft(overrides)


def column(spec, key):
    return [each.get(key) for each in spec.node_configs]


def test_templates_keep_their_types_and_a_service_wins(tmp_path):
    entry = """node_config: {beds: "{{ 10 * (partition_id + 1) }}", id: "{{ '%03d' % partition_id }}",
      at: "{{ host }} of {{ num_partitions }}", first: "{{ partition_id == 0 }}",
      lr: 0.5, num-partitions: null}"""
    spec = resolved(written(tmp_path, entry, "node_config: {beds: 7, lr: null}"))
    assert spec.node_configs[0] == {
        **{"partition-id": 0, "beds": 10, "id": "000"},
        **{"at": "edge.clinic.1.1 of 3", "first": True, "lr": 0.5},
    }
    assert (column(spec, "beds"), column(spec, "lr")) == ([10, 20, 7], [0.5, 0.5, None])
    assert column(resolved(tmp_path, clients=6), "beds") == [10, 20, 30, 40, 7, 7]


@pytest.mark.parametrize(
    ("more", "keys"),
    [("", {"beds"}), (', partition-id: "{{ partition_id }}"', {"beds", "partition-id", "num-partitions"})],
)
def test_an_app_that_takes_the_usual_keys_for_a_simulation_gets_them_only_if_asked(tmp_path, more, keys):
    spec = resolved(written(tmp_path, f"node_config: {{beds: 1{more}}}", asks_if_simulated=True))
    assert spec.node_configs[0].keys() == keys


@pytest.mark.parametrize(
    "table",
    [
        "beds\n1\n2\n3\n4\n",
        "beds,partition_id\n3,2\n1,0\n2,1\n",
        "host,beds\nedge.lab.2.1,3\nedge.clinic.1.1,1\nedge.clinic.1.2,2\n",
    ],
)
def test_a_row_finds_its_client_by_order_number_or_host(tmp_path, table):
    assert column(resolved(written(tmp_path, "node_config: c.csv", files={"s/c.csv": table})), "beds") == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"code,share,gpu,name\n007,1,true,no\n12,0.5,false,\n",
        b"\xef\xbb\xbfOur sites;;;\r\n\r\ncode;share;gpu;name\r\n007;1;TRUE;no\r\n12;0,5;FALSE;\r\n;;;\r\n",
        ",code,share,gpu,name\n0,007,1.0,True,no\n1,12,0.5,False,\n".replace(",", "\t").encode("utf-16"),
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "c.csv").write_bytes(content)
    first, second = read_client_table(tmp_path / "c.csv")
    assert repr(first) == repr({"code": "007", "share": 1.0, "gpu": True, "name": "no"})
    assert second == {"code": "12", "share": 0.5, "gpu": False}


@pytest.mark.parametrize(
    ("flower", "lab", "files", "words"),
    [
        ("node_config: {country: no}", "", {}, "may be text or a switch"),
        ("", "node_config: {country: no}", {}, "may be text or a switch"),
        ("node_config: {a: [1]}", "", {}, "Flower cannot take 'a'"),
        ('node_config: {a: "{{ partition }}"}', "", {}, "'partition' is undefined"),
        ("node_config: c.csv", "", {"s/c.csv": "a\n1\n2\n"}, "2 rows, and none for client 2"),
        ("node_config: c.csv", "", {"s/c.csv": "a;b\n1,000;1\n2;1\n3;1"}, "decimals, or thousands"),
        ("node_config: c.csv", "", {}, "no file c.csv"),
        ('node_config: {p: "d/{{ partition_id }}.txt"}', "", {"app/d/0.txt": ""}, "client 1 has no data"),
        ("client_data: [d]", "", {"s/d/x": ""}, "outside the app's folder"),
        ("client_data: {p: .}", "", {}, "holds the whole app"),
    ],
)
def test_a_mistake_is_named(tmp_path, flower, lab, files, words):
    with pytest.raises(E2cflError, match=words):
        resolved(written(tmp_path, flower, lab, files))


@pytest.mark.parametrize(
    "flower",
    [
        'node_config: {p: "data/{{ partition_id }}.txt", shared: data/test.txt}',
        'client_data: "data/{{ partition_id }}.txt"',
        "node_config: c.csv",
    ],
)
def test_every_sites_data_is_withheld_even_that_of_one_with_no_client(tmp_path, flower):
    files = {f"app/data/{name}.txt": "x" for name in (0, 1, 2, 3, "test")}
    files["s/c.csv"] = "p,shared\n" + "".join(f"data/{number}.txt,data/test.txt\n" for number in range(4))
    spec = resolved(written(tmp_path, flower, files=files))
    assert sorted(each.stem for each in spec.files.withheld.paths) == [*"0123"]
    assert spec.client_files == [[f"data/{number}.txt"] for number in range(3)]
    assert [each.file.name for each in spec.files.inputs if each.kept == b"x"] == ["test.txt"]


def test_the_option_is_typed_as_flowers_own():
    given = ['beds=10 id="7" code=007 gpu=true', "path=/d/{{ partition_id + 1 }} partition-id="]
    wanted = {"beds": 10, "id": "7", "code": "007", "gpu": True, "path": "/d/{{ partition_id + 1 }}"}
    assert read_node_config(given) == wanted | {"partition-id": None}
    with pytest.raises(E2cflError, match="'words' is not key=value"):
        read_node_config(["name=two words"])


def test_validate_says_that_two_entries_are_not_tiers(tmp_path):
    entries = [("cloud", "edge.lab"), ("edge.lab", "edge.clinic")]
    workflow = yaml.safe_dump(
        [{"hosts": hosts, "flower": {"clients": clients}} for hosts, clients in entries]
    )
    written(tmp_path, "", files={"s/workflow.yaml": workflow})
    assert [each.code for each in validate(tmp_path / "s", artifacts=tmp_path / "app")] == ["not-tiers"]


@pytest.mark.parametrize(
    ("pattern", "absent", "shared"),
    [
        ("sites/%s/x.csv", "saint étienne", "sites/notes.md"),
        ("data/%s.csv", "spare", "data/test.csv"),
        ("site-%s.npz", "spare", "test.npz"),
        ("%s.npz", "spare", "test.npz"),
    ],
)
def test_a_site_whose_row_is_gone_stays_withheld(tmp_path, pattern, absent, shared):
    named = [pattern % name for name in ("lyon", "lille", "laon")]
    files = {f"app/{name}": "x" for name in [*named, pattern % absent, shared]}
    files["s/c.csv"] = "p,test\n" + "".join(f"{name},{shared}\n" for name in named)
    spec = resolved(written(tmp_path, "node_config: c.csv", files=files))
    assert {*spec.files.withheld.paths} == {tmp_path / "app" / name for name in [*named, pattern % absent]}


def test_a_site_at_the_top_of_the_app_stays_withheld_and_its_code_does_not(tmp_path):
    sites = ["lyon", "nice", "metz", "spare"]
    files = {f"app/{name}/x.csv": "x" for name in sites} | {"app/tools/plot.py": ""}
    files["s/c.csv"] = "p\nlyon\nnice\nmetz\n"
    spec = resolved(written(tmp_path, "node_config: c.csv", files=files))
    assert {*spec.files.withheld.paths} == {tmp_path / "app" / name for name in sites}
