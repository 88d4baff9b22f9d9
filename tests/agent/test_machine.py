"""What a node offers. NVML is faked: these tests use no card."""

import os
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from tenure.agent.accounts import Accounts
from tenure.agent.errors import AgentError
from tenure.agent.gpus import Gpus, find_gpus, model_of
from tenure.agent.launcher import Launcher
from tenure.agent.machine import offered_resources
from tenure.agent.member import Key, Traces

A100 = "NVIDIA A100-SXM4-80GB"


@pytest.fixture
def install(monkeypatch):
    """Installs cards by name. None is one that has fallen off the bus."""

    def install(*names, init_error=None):
        def initialise():
            if init_error:
                raise pynvml.NVMLError(init_error)

        def handle(number):
            if names[number] is None:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
            return number

        for name, fake in {
            "nvmlInit": initialise,
            "nvmlShutdown": lambda: None,
            "nvmlDeviceGetCount": lambda: len(names),
            "nvmlDeviceGetHandleByIndex": handle,
            "nvmlDeviceGetUUID": lambda number: f"GPU-{number}abc",
            "nvmlDeviceGetName": lambda number: names[number],
            "nvmlDeviceGetMemoryInfo": lambda number: SimpleNamespace(total=81920 << 20),
        }.items():
            monkeypatch.setattr(pynvml, name, fake)

    return install


def devices_of(gpus):
    return [gpus.device(index) for index in range(len(gpus.offered))]


def test_cards_are_counted_and_described(install, tmp_path):
    install(A100, A100)
    gpus = find_gpus()
    assert gpus.attributes() == {"gpu.model": "A100", "gpu.name": A100, "gpu.memory": "80"}
    assert (devices_of(gpus), offered_resources(tmp_path, gpus, {}, {})["gpu"]) == (["0", "1"], 2)


def test_cards_that_are_held_back_or_hidden_are_never_named_to_a_job(install):
    install(*[A100] * 4)
    assert devices_of(find_gpus({0, 2})) == ["1", "3"]
    assert devices_of(find_gpus({3}, "GPU-2a, 3,0")) == ["0", "2"]
    assert devices_of(find_gpus(visible="")) == []
    assert find_gpus({3}).device(3) == "4"
    with pytest.raises(AgentError, match="no GPU 4"):
        find_gpus({4})


def test_beside_a_broken_card_the_others_go_by_uuid(install, caplog):
    install(A100, None, A100)
    assert devices_of(find_gpus()) == ["GPU-0abc", "GPU-2abc"]
    assert "GPU 1 is not offered" in caplog.text


def test_a_node_with_two_models_claims_neither(install, caplog):
    install("Tesla T4", A100)
    assert "gpu.model" not in find_gpus().attributes()
    assert "several models (A100, T4)" in caplog.text
    assert find_gpus({0}).attributes()["gpu.model"] == "A100"


def test_no_driver_is_fine_and_a_broken_one_is_mentioned(install, caplog):
    install(init_error=pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    assert (devices_of(find_gpus()), find_gpus().attributes(), caplog.text) == ([], {}, "")
    install(init_error=pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    assert (devices_of(find_gpus()), "version mismatch" in caplog.text) == ([], True)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("Tesla V100-SXM2-32GB", "V100"),
        ("NVIDIA L40S", "L40S"),
        ("NVIDIA GH200 480GB", "GH200"),
        ("NVIDIA GeForce RTX 4090", "RTX-4090"),
        ("NVIDIA RTX A6000", "RTX-A6000"),
    ],
)
def test_a_model_is_named_as_people_name_it(name, model):
    assert model_of(name) == model


def test_the_gpus_on_offer_cannot_shift_under_a_running_job(install):
    install(A100, A100)
    running = [SimpleNamespace(key=Key(1, 1, 0), traces=Traces("boot", "tag", None, {0: "1"}))]
    Launcher(Accounts(True), find_gpus({0}), None).check_devices(running)
    with pytest.raises(AgentError, match="is using GPU 1"):
        Launcher(Accounts(True), find_gpus(), None).check_devices(running)


def test_resources_are_found_overridden_and_held_back(tmp_path):
    memory, disk = psutil.virtual_memory().total, psutil.disk_usage(str(tmp_path)).total
    cpu = len(os.sched_getaffinity(0))
    assert offered_resources(tmp_path, Gpus(), {}, {}) == {"cpu": cpu, "memory": memory, "disk": disk}
    offered = offered_resources(tmp_path, Gpus(), {"cpu": 8000, "disk": 0}, {"cpu": 500, "memory": 1024})
    assert offered == {"cpu": 7.5, "memory": memory - 1024}
    with pytest.raises(AgentError, match="cannot hold back 9 CPUs, since the node has 8 CPUs"):
        offered_resources(tmp_path, Gpus(), {"cpu": 8000}, {"cpu": 9000})


def test_the_flags_describe_the_node(site, third_agent):
    flags = "--gpu T4:2 --memory 8GiB --hold-back cpu=1,memory=1GiB --resource licence=3 --attribute rack=r1"
    third_agent(*flags.split()).start()
    node = site.get("/v1/nodes/c")
    assert node["resources"].items() >= {"cpu": 3, "memory": 7 << 30, "gpu": 2, "licence": 3}.items()
    assert node["attributes"].items() >= {"gpu.model": "T4", "rack": "r1"}.items()
