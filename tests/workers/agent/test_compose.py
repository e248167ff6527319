"""No Docker engine is needed: Compose checks the file, and its commands then run as plain processes."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.repositories import Repository, scale_benchmark
from tests.service.postgres import free_port, shared_postgres
from tests.workers.agent.processes import environment, eventually, run

ROOT = Path(__file__).parents[3]


def compose_config(**variables):
    plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    command = ["docker", "compose"] if plugin else ["docker-compose"]
    env = environment(**{"POSTGRES_PASSWORD": "", "worker_token": ""} | variables)
    return subprocess.run([*command, "--profile", "gpu", "config"], cwd=ROOT, env=env, capture_output=True, text=True)


def services(**variables):
    done = compose_config(POSTGRES_PASSWORD="p@ss/word", **variables)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


def test_there_is_no_default_secret_and_no_root_user():
    refused = compose_config()
    assert refused.returncode != 0
    assert "POSTGRES_PASSWORD" in refused.stderr

    found = services()
    stages = {stage.split("\n")[0].split()[-1]: stage for stage in (ROOT / "Dockerfile").read_text().split("\nFROM ")}
    assert found.keys() == {"postgres", "service", "cpu-worker", "gpu-worker"}
    for name, service in found.items():
        assert service["healthcheck"]["test"], name
        assert service["volumes"], name
        assert not service["environment"].get("KERNWATCH_TOKEN"), name
        user = service.get("user") or re.findall(r"^USER (\S+)", stages[service["build"]["target"]], re.MULTILINE)[-1]
        assert user not in ("root", "0"), name


def test_the_workers_take_the_apparmor_profile_that_is_named():
    for given, used in ("", "unconfined"), ("kernwatch-worker", "kernwatch-worker"):
        found = services(apparmor_profile=given)
        assert all(f"apparmor={used}" in found[name]["security_opt"] for name in ("cpu-worker", "gpu-worker"))


def test_the_gpu_workers_second_proc_lets_the_sandbox_start_under_nvidias_mount(tmp_path):
    volumes = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["gpu-worker"]["volumes"]
    [(source, target)] = [volume.split(":") for volume in volumes if volume.startswith("/")]
    assert f"--mode 700 {Path(target).parent}\n" in (ROOT / "Dockerfile").read_text()

    def check(first):
        # A container has one /proc. This host may have more, in a chroot for one.
        cover = 'for each in $procs; do mount -t tmpfs none "$each/driver"; done'
        script = f'procs=$(findmnt -rn -t proc -o TARGET) && {first} && {cover} && exec "$0" -c "$1"'
        code = "from kernwatch.workers.host.sandbox import Sandbox; Sandbox().check()"
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, code]
        return subprocess.run(command, capture_output=True, text=True)

    assert f"--volume {source}:{target}" in check("true").stderr
    assert check(f"mount --rbind {source} {tmp_path}").returncode == 0


def test_the_workers_image_names_nvidias_drivers_and_has_strace():
    worker = (ROOT / "Dockerfile").read_text().split(" AS worker\n")[1].split("\nFROM ")[0].replace("\\\n", "")
    written = {
        file: json.loads(text)["ICD"]["library_path"] for text, file in re.findall(r"echo '(.*?)' +> (\S+)", worker)
    }
    assert written == {
        "/etc/vulkan/icd.d/nvidia_icd.json": "libGLX_nvidia.so.0",
        "/usr/share/glvnd/egl_vendor.d/10_nvidia.json": "libEGL_nvidia.so.0",
    }
    assert "strace" in worker.split()


def test_the_containers_commands_work_as_plain_processes(lab, tmp_path):
    port = free_port()
    on_this_host = {
        "postgresql://kernwatch@postgres:5432/kernwatch": shared_postgres().new_database(),
        "service:8000": f"127.0.0.1:{port}",
        "8000": str(port),
        "0.0.0.0": "127.0.0.1",
        "/data": str(tmp_path / "data"),
        "/tmp/heard-from-service": str(tmp_path / "heard"),
        "$$": "$",
    }

    def here(text):
        return re.sub("|".join(map(re.escape, on_this_host)), lambda match: on_this_host[match[0]], text)

    def variables(service):
        return {name: here(value) for name, value in service["environment"].items()}

    def start(service):
        return lab.start(*map(here, service["command"]), **variables(service))

    def healthy(service):
        kind, *check = map(here, service["healthcheck"]["test"])
        command = ["sh", "-c", *check] if kind == "CMD-SHELL" else [sys.executable, *check[1:]]
        return not subprocess.run(command, env=environment(**variables(service)), capture_output=True).returncode

    def execute(*arguments):
        done = run(*arguments, data_dir=tmp_path / "data")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    service = services()["service"]
    assert not healthy(service)
    start(service)
    eventually(lambda: healthy(service))
    found = services(worker_token=execute("token", "create", "--role", "worker"))
    assert not healthy(found["cpu-worker"])
    start(found["cpu-worker"])
    gpu_worker = start(found["gpu-worker"])

    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark())
    execute("project", "add", "demo", repository.path)
    assert "scale" in execute("submit", "demo", "main", "--label", "cpu", "--backend", "c", "--wait")
    assert healthy(found["cpu-worker"])
    # With no GPU here it has nothing to offer, and says so.
    eventually(lambda: gpu_worker.events("registered") or "no device to offer" in gpu_worker.text())
