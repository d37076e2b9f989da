"""docker-compose.yml without a Docker engine: its own commands, environment and health checks as local processes.

Only what an engine would provide is replaced: container paths become folders, and service names loopback ports.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import yaml

from tests.support.servers import free_port, program, running, wait_for

ROOT = Path(__file__).parents[2]
ROLES = ("api", "worker", "notifier", "trainer")
_PORTS = dict.fromkeys((*ROLES, "demo"), 8000) | {"redis": 6379, "prometheus": 9090, "alertmanager": 9093}


def dockerfile(instruction):
    """The argument text of each use of an instruction."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1)[1] for line in lines if line.startswith(f"{instruction} ")]


def copy_deployment(folder):
    shutil.copytree(ROOT / "deploy", folder / "deploy")
    for name in ("docker-compose.yml", "Dockerfile"):
        shutil.copy(ROOT / name, folder)


@cache
def _compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version", "--short"], capture_output=True, text=True, check=False)
            if version.returncode == 0 and not version.stdout.startswith("1."):
                return command
    return [program("Docker Compose 2 or later")]


def compose_config(folder):
    """`config` needs only the client."""
    command = [*_compose(), "--profile", "demo", "config", "--format", "json"]
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "DOCKER_CONFIG") if name in os.environ}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


class LocalStack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        copy_deployment(folder)
        subprocess.run([folder / "deploy/make-env.sh"], check=True, capture_output=True)
        self.secrets = dict(line.split("=") for line in (folder / ".env").read_text().split())
        self.config = json.loads(compose_config(folder).stdout)
        self.ports = {name: free_port() for name in _PORTS}
        self.processes = {}

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def log(self, name):
        return self.folder / f"{name}.log"

    def up(self, *names):
        """Start each service and wait until its own health check passes."""
        for name in names:
            if name == "prometheus":
                self._localise_prometheus()
            server = running(self._command(name), self.ports[name], self.log(name), env=self._environment(name))
            self.processes[name] = self.enter_context(server)
            wait_for(lambda name=name: self.is_healthy(name), f"{name} to be healthy")

    def launch(self, name):
        """Start a service that listens on no port."""
        with self.log(name).open("ab") as log:
            process = subprocess.Popen(self._command(name), env=self._environment(name), stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def is_healthy(self, name):
        if check := self.config["services"][name].get("healthcheck"):
            kind, *words = (word.replace(str(_PORTS[name]), str(self.ports[name])) for word in check["test"])
            words = ["sh", "-c", *words] if kind == "CMD-SHELL" else [program(words[0]), *words[1:]]
        else:
            words = json.loads(dockerfile("HEALTHCHECK")[0].partition(" CMD ")[2])
        return subprocess.run(words, env=self._environment(name), capture_output=True, check=False).returncode == 0

    def _command(self, name):
        words = [self._local(name, word) for word in self.config["services"][name]["command"]]
        port = self.ports[name]
        match name:
            case "redis":
                return [program(words[0]), *words[1:], "--bind", "127.0.0.1", "--port", port, "--dir", self.folder]
            case "prometheus" | "alertmanager":
                return [program(f"prometheus-{name}", name), *words, f"--web.listen-address=127.0.0.1:{port}"]
            case _:
                own_port = [f"--port={port}"] if name == "demo" else []
                return [*json.loads(dockerfile("ENTRYPOINT")[0]), *words, *own_port]

    def _environment(self, name):
        service = self.config["services"][name]
        given = dict(pair.split("=") for pair in shlex.split(dockerfile("ENV")[0])) if "build" in service else {}
        # The tests' own Numba cache spares compiling again.
        given.pop("NUMBA_CACHE_DIR", None)
        given = {key: self._local(name, value) for key, value in (given | service.get("environment", {})).items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return given | {"PATH": path, "CELLWATCH_HOST": "127.0.0.1", "CELLWATCH_PORT": str(self.ports[name])}

    def _local(self, name, text):
        for other, port in _PORTS.items():
            text = text.replace(f"{other}:{port}", f"127.0.0.1:{self.ports[other]}")
        for mount in self.config["services"][name].get("volumes", []):
            source = Path(mount["source"]) if mount["type"] == "bind" else self.folder / "volumes" / mount["source"]
            if mount["type"] == "volume":
                source.mkdir(parents=True, exist_ok=True)
            text = re.sub(rf"(^|(?<==)){re.escape(mount['target'])}(?=/|$)", str(source), text)
        return text

    def _localise_prometheus(self):
        path = self.folder / "deploy/prometheus/prometheus.yml"
        config = yaml.safe_load(self._local("prometheus", path.read_text()))
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        [job] = config["scrape_configs"]
        [discovery] = job.pop("dns_sd_configs")
        job["static_configs"] = [
            {"targets": [self._local(name, f"{name}:{discovery['port']}")], "labels": {"__meta_dns_name": name}}
            for name in discovery["names"]
        ]
        secrets = {secret["target"]: secret["source"] for secret in self.config["services"]["prometheus"]["secrets"]}
        variable = self.config["secrets"][secrets[job["authorization"]["credentials_file"]]]["environment"]
        job["authorization"] = {"credentials": self.secrets[variable]}
        path.write_text(yaml.safe_dump(config))
