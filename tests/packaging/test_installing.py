"""Tenure as users get it: built from the files in git, and installed far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit. A build in the checkout could be helped by files left from another."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", cwd=folder)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=ROOT)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    run(*git, *author, "commit", "--no-verify", "--message", "Everything", cwd=ROOT)
    run("git", "checkout", "--", ".", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, repository)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_the_wheel_holds_every_source_file_under_the_tenure_name(repository, wheel):
    settings = tomllib.loads((repository / "pyproject.toml").read_text())
    files = run("git", "ls-files", cwd=repository).splitlines()
    packages = {file.partition("/")[0] for file in files if file.partition("/")[2] == "__init__.py"}
    assert packages == set(settings["tool"]["setuptools"]["package-dir"].values())
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {f"tenure/{file}" for file in files if file.partition("/")[0] in packages}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_tenure_serves_and_allocates(source, repository, wheel, tmp_path):
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    locked = tmp_path / "locked.txt"
    locked.write_text(run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", cwd=repository))
    run(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(UV, "pip", "install", "--python", "venv", "--constraints", locked, requirement, cwd=tmp_path)
    shutil.copy(ROOT / "examples" / "cluster.yaml", tmp_path)

    tenure = tmp_path / "venv" / "bin" / "tenure"
    account = {"cwd": tmp_path, "env": {"PATH": os.defpath, "HOME": str(tmp_path)}}
    serve = [tenure, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, **account) as server:
        try:
            assert "serving at" in server.stdout.readline()
            run(tenure, "apply", "cluster.yaml", **account)
            job = json.loads(run(tenure, "allocate", "-p", "vision", "--gpu", "2", "--json", **account))
            assert (job["state"], len(job["allocations"][0]["gpus"])) == ("running", 2)
            # The past is read in a second process, which must find the package too.
            assert json.loads(run(tenure, "status", "--at", "1", "--json", **account))["position"] == 1
        finally:
            server.terminate()
