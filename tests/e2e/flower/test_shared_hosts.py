"""A federation on hosts that have other users."""

import json

import pytest

from tests.e2e.flower import federation
from tests.e2e.flower.federation import GATE, SERVER

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# Prints each port of Flower's that keeps that user's connection open, or sends it more than a challenge.
OPEN_PORTS = """
for port in $(ss -Hltn | awk '{print $4}' | sed 's/.*://' | grep -vx 22); do
    echo tried
    printf 'GET /health HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n' >/tmp/request
    setpriv --reuid $user timeout 2 socat -t 10 - TCP:127.0.0.1:$port,shut-none </tmp/request >/tmp/answer
    [ $? != 124 ] && [ $(wc -c </tmp/answer) -le 32 ] || echo "open: $port"
done
"""


@pytest.mark.parametrize("version", ["1.25.0", "1.42.0"])
def test_another_user_reaches_none_of_flowers_ports(project, version):
    # With no TLS, a port that is open answers.
    federation.write(project, version, hosts=1, run_config={"gate": GATE}, insecure=True)
    project.run("layers-services")
    (file,) = project.state.glob("deployments/*/journal.json")
    journal = json.loads(file.read_text())
    for host in journal["shares"]["local"]["hosts"]:
        host["is_shared"] = True
    file.write_text(json.dumps(journal))

    deploy = federation.until_round_two(project.start("deploy"))
    for host in (SERVER, "edge.client.1.1"):
        lines = project.on(host, f"user=54321 {OPEN_PORTS}").splitlines()
        assert len(lines) >= 2 and set(lines) == {"tried"}
    assert "open" in project.on(SERVER, f"user=0 {OPEN_PORTS}")
    project.on("edge", f"touch {GATE}")
    project.finish(deploy)
    (ran,) = project.manifest["federations"]
    assert (ran["tunnel"], ran["firewall"]) == (True, False) and not ran["superlink"].endswith(":9092")
