"""The Helm chart: a real API server takes it, and its pods run under `podman kube play`."""

import base64
import json
import secrets
import ssl
from contextlib import ExitStack, closing, suppress

import httpx
import pytest
from fleet.engine import image, podman, run, seams_image
from support.certificates import Authority
from support.chart import CHART, EVERYTHING, REQUIRED, helm, render
from support.command_line import CommandLine
from support.servers import Server, free_port, program
from support.waiting import until


class Etcd(Server):
    def __init__(self):
        super().__init__()
        self.url, self._peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))

    def command(self):
        clients = [f"--{flag}-client-urls={self.url}" for flag in ("listen", "advertise")]
        return [program("etcd"), "--unsafe-no-fsync", f"--listen-peer-urls={self._peers}", *clients]

    def ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False).is_success


class ApiServer(Server):
    def __init__(self, etcd):
        super().__init__()
        self._etcd, self.port, self.token = etcd, free_port(), secrets.token_hex(16)
        self.authority = Authority(self.folder / "authority")
        (self.folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        self.http = httpx.Client(
            base_url=f"https://127.0.0.1:{self.port}",
            headers={"Authorization": f"Bearer {self.token}"},
            verify=ssl.create_default_context(cafile=self.authority.file),
            trust_env=False,
        )

    def command(self):
        certificate, key = self.authority.issue()
        settings = {
            "etcd-servers": self._etcd.url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": "tokens",
            "service-account-key-file": certificate,
            "service-account-signing-key-file": key,
            "service-account-issuer": "seams",
            "service-cluster-ip-range": "10.96.0.0/24",
        }
        return [program("kube-apiserver"), *(f"--{name}={value}" for name, value in settings.items())]

    def ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success


@pytest.mark.parametrize(
    ("standard", "values"), [("baseline", EVERYTHING), ("restricted", REQUIRED | {"worker": {"jobUser": ""}})]
)
def test_a_real_api_server_installs_and_upgrades_it_without_a_warning(standard, values):
    with Etcd() as etcd, ApiServer(etcd) as server, closing(server.http) as http:
        namespace = {"name": "seams", "labels": {"pod-security.kubernetes.io/warn": standard}}
        http.post("/api/v1/namespaces", json={"metadata": namespace}).raise_for_status()
        cluster = [f"--kube-apiserver={http.base_url}", f"--kube-token={server.token}", "--kubeconfig=/dev/null"]
        cluster += [f"--kube-ca-file={server.authority.file}", "--namespace=seams"]
        for verb, more in [("install", {}), ("upgrade", {"scheduler": {"replicas": 3}})]:
            done = helm(verb, "fleet", CHART, *cluster, values=values | more)
            assert not done.returncode and "Warning" not in done.stderr, done.stderr
        scheduler = http.get("/apis/apps/v1/namespaces/seams/deployments/fleet-scheduler").json()
        budgets = http.get("/apis/policy/v1/namespaces/seams/poddisruptionbudgets").json()["items"]
        assert (scheduler["spec"]["replicas"], len(budgets)) == (3, 2 + len(values.get("pools", ["default"])))


def secret(name, mounted=False, **texts):
    """Podman 4.3 wants one form for variables and another for files, and neither is that of Kubernetes."""
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    podman("secret", "create", name, "-", input=json.dumps({"data": texts} if mounted else encoded))


def test_its_pods_run_a_job_over_tls_and_drain(tmp_path):
    podman("tag", seams_image(), "localhost/seams:0.1.0")
    authority, token, port = Authority(tmp_path / "authority"), secrets.token_hex(16), free_port()
    certificate, key = authority.issue()
    spills = {"volumes": [{"name": "spills", "persistentVolumeClaim": {"claimName": "spills"}}]}
    spills |= {"volumeMounts": [{"name": "spills", "mountPath": "/spills"}], "replicas": 1}
    values = EVERYTHING | {"api": EVERYTHING["api"] | spills, "worker": spills, "scheduler": {"replicas": 1}}
    values["pools"] = {"default": {"existingClaim": "builds"}}
    objects = [each for each in render(values) if each["kind"] == "Deployment"]
    [api] = [each["spec"]["template"]["spec"] for each in objects if each["metadata"]["name"] == "fleet-api"]
    api["containers"][0]["ports"][0] |= {"hostPort": port, "hostIP": "127.0.0.1"}  # Podman has no Services
    servers = {"SEAMS_LEDGER_URL": f"postgresql://seams:{token}@ledger/seams", "SEAMS_BROKER_URL": "redis://broker"}
    (file := tmp_path / "fleet.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    client = {"SEAMS_URL": f"https://127.0.0.1:{port}", "SEAMS_TOKEN": token, "SEAMS_CA_FILE": str(authority.file)}
    seams = CommandLine(tmp_path, **client)
    with ExitStack() as stack:
        podman("network", "create", "chart")
        for kind in (["network", "rm", "chart"], ["volume", "prune", "--force"], ["secret", "rm", "--all"]):
            stack.callback(podman, *kind, check=False)
        stack.callback(podman, "rm", "--force", "--time=0", "ledger", "broker", check=False)
        stack.callback(podman, "pod", "rm", "--all", "--force", "--time=0", check=False)
        stack.callback(
            lambda: [print(podman("logs", "--tail=8", each).stderr) for each in podman("ps", "-aq").stdout.split()]
        )
        start = ["run", "--detach", "--network=chart"]
        account = ["--env=POSTGRES_USER=seams", f"--env=POSTGRES_PASSWORD={token}"]
        podman(*start, "--name=ledger", *account, image("postgres"), "postgres")
        podman(*start, "--name=broker", image("servers"), "redis-server", "--protected-mode", "no")
        podman("volume", "create", "spills")
        run("chmod", "777", podman("volume", "inspect", "--format={{.Mountpoint}}", "spills").stdout.strip())
        secret("servers", **servers, SEAMS_SPILL_URL="/spills")
        secret("token", SEAMS_TOKEN=token)
        secret("authority", mounted=True, **{"ca.crt": authority.file.read_text()})
        secret("certificate", mounted=True, **{"tls.crt": certificate.read_text(), "tls.key": key.read_text()})
        podman("kube", "play", "--network=chart", file, timeout=100)
        until(lambda: '"workers": 1' in seams("status", "--json", code=None).stdout, timeout=120)
        assert seams("run", "--workspace", "w", "--", "id", "-un").stdout == "seams\n"
        for each in objects[:3]:
            [name] = podman(
                "ps", "--format={{.Names}}", f"--filter=name={each['metadata']['name']}.*-seams"
            ).stdout.split()
            for kind in ("readinessProbe", "livenessProbe"):
                probe = each["spec"]["template"]["spec"]["containers"][0][kind]
                if get := probe.get("httpGet"):
                    url = f"{get['scheme']}://127.0.0.1:{get['port']}{get['path']}"
                    probe["exec"] = {"command": ["curl", "-fsS", "--cacert", "/etc/seams/ca/ca.crt", url]}
                command = ["exec", name, *probe["exec"]["command"]]
                until(lambda command=command: not podman(*command, check=False).returncode)
        job = seams.id("run", "--detach", "--", "sleep", "8")
        until(lambda: seams.json("show", job)["state"] == "running")
        podman("stop", "--time=60", *podman("ps", "-q", "--filter=name=fleet-worker.*-seams").stdout.split())
        assert [seams.json("show", job)[name] for name in ("state", "attempt")] == ["succeeded", 1]
