"""etcd and kube-apiserver, with the scheduler and the controller manager for those who ask."""

import base64
import json
import os
import secrets
import subprocess
from pathlib import Path

import httpx2
import trustme
import yaml

from tests.rig.kubernetes.api import Api
from tests.rig.kubernetes.processes import Process, eventually, free_ports
from tests.rig.kubernetes.programs import program

_CONTROLLERS = "garbagecollector,deployment,replicaset,daemonset,disruption,namespace"


class ControlPlane:
    """A context manager. `api` and `kubectl` act as the cluster's administrator."""

    def __init__(self, folder, *, scheduler=False, controller_manager=False, apiserver_flags=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._etcd_port, self._peer_port, self.port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{self._etcd_port}"
        self._token = secrets.token_hex(16)
        self.ca_pem = self._write_credentials()
        self.kubeconfig = self.write_kubeconfig("admin", self._token)
        self.api = Api(self.url, self._token, self.ca_pem)
        self._wanted = (scheduler, controller_manager)
        self._apiserver_flags = apiserver_flags
        self._processes = {}

    def __enter__(self):
        try:
            self._start_etcd()
            self.start_apiserver()
            scheduler, controller_manager = self._wanted
            if scheduler:
                self.start_scheduler()
            if controller_manager:
                self.start_controller_manager()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self.stop(name)
        self.api.http.close()

    def pids(self):
        return {name: process.popen.pid for name, process in list(self._processes.items())}

    def stop(self, name):
        """Kills one program, such as `kube-apiserver`. Its `start_` method brings it back, with the same data."""
        self._processes.pop(name).kill()

    def start_apiserver(self):
        process = self._run(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens.csv",
            f"--service-account-issuer={self.url}",
            "--service-account-key-file=api.key",
            "--service-account-signing-key-file=api.key",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            *self._apiserver_flags,
        )
        eventually(lambda: self._is_ready(process), timeout=180, what="kube-apiserver is ready")

    def restart_apiserver(self):
        self.stop("kube-apiserver")
        self.start_apiserver()

    def start_scheduler(self):
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 2000},
            "leaderElection": {"leaderElect": False},
        }
        (self.folder / "scheduler.json").write_text(json.dumps(config))
        self._run("kube-scheduler", "--config=scheduler.json", "--secure-port=0")

    def start_controller_manager(self, controllers=_CONTROLLERS):
        """Its garbage collector looks for new kinds only every 30 s, so install CRDs before starting it."""
        self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
            f"--controllers={controllers}",
        )

    def install_crds(self, *sources):
        """Each source is a CRD as a dict, or the path of a YAML file of them. Returns once all are served."""
        crds = [crd for source in sources for crd in ([source] if isinstance(source, dict) else _documents(source))]
        for crd in crds:
            self.api.apply(crd)
        for spec in (crd["spec"] for crd in crds):
            kind = f"{spec['names']['kind']}.{spec['group']}"
            eventually(lambda kind=kind: self.api.serves(kind), what=f"{kind} is served")

    def kubectl(self, *args, input=None, check=True):
        """The completed process, with text output."""
        command = [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}", *args]
        done = subprocess.run(command, input=input, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), f"kubectl {args}: {done.stderr}"
        return done

    def service_account_kubeconfig(self, namespace, name):
        """A kubeconfig with only the rights of an existing service account."""
        path = self.api.path("ServiceAccount", name, namespace) + "/token"
        token = self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]
        return self.write_kubeconfig(f"{namespace}-{name}", token, namespace)

    def write_kubeconfig(self, name, token, namespace="default"):
        """Its one context is called `rig`."""
        cluster = {"server": self.url, "certificate-authority-data": base64.b64encode(self.ca_pem.encode()).decode()}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": name, "namespace": namespace}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def _write_credentials(self):
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1", "localhost")
        certificate.cert_chain_pems[0].write_to_path(self.folder / "api.crt")
        certificate.private_key_pem.write_to_path(self.folder / "api.key")
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        return authority.cert_pem.bytes().decode()

    def _start_etcd(self):
        client, peer = self.etcd_url, f"http://127.0.0.1:{self._peer_port}"
        self._run(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            # A shorter timeout would start it sooner, but a faster heartbeat costs CPU for as long as it runs.
            "--heartbeat-interval=60",
            "--election-timeout=300",
            f"--initial-cluster=default={peer}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
        )

    def _run(self, name, *flags):
        # Collecting less often trades a little memory for much of these programs' CPU time.
        env = os.environ | {"GOGC": "400", "GOMEMLIMIT": "800MiB"}
        self._processes[name] = Process([program(name), *flags], self.folder / f"{name}.log", env).start()
        return self._processes[name]

    def _is_ready(self, apiserver):
        self._processes["etcd"].require_running()
        apiserver.require_running()
        try:
            paths = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
            return all(self.api.http.get(path).is_success for path in paths)
        except httpx2.TransportError:
            return False


def _documents(path):
    return [document for document in yaml.load_all(Path(path).read_text(), yaml.CSafeLoader) if document]
