"""NVIDIA GPUs: which there are, which the node offers, and what CUDA calls each."""

import logging
import re
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from ..domain.amounts import MODEL_ATTRIBUTE
from .errors import AgentError

_logger = logging.getLogger(__name__)

_BRANDS = ("NVIDIA", "Tesla", "GeForce")
_DATA_CENTRE_MODEL = re.compile(r"[A-Z]{1,2}[0-9]+[A-Z]?\b")


class Gpu(NamedTuple):
    number: int
    uuid: str
    name: str
    memory: int | None


class Gpus(NamedTuple):
    """The server counts the `offered` devices from 0. NVML has `counted` those, and the rest."""

    offered: Sequence[Gpu] = ()
    counted: int = 0
    by_uuid: bool = False

    def device(self, index: int) -> str:
        """What CUDA_VISIBLE_DEVICES calls it. The operator may have declared more than were found."""
        if index >= len(self.offered):
            return str(self.counted + index - len(self.offered))
        return self.offered[index].uuid if self.by_uuid else str(self.offered[index].number)

    def attributes(self) -> dict[str, str]:
        """Only what holds for every device, since a job may be given any of them."""
        attributes: dict[str, str] = {}
        if len(models := {model_of(gpu.name) for gpu in self.offered}) == 1:
            attributes[MODEL_ATTRIBUTE] = models.pop()
        elif models:
            mend = "so the node names none. Leave some out with --hold-back-gpu"
            _logger.warning("The GPUs are of several models (%s), %s.", ", ".join(sorted(models)), mend)
        if len(names := {gpu.name for gpu in self.offered}) == 1:
            attributes["gpu.name"] = names.pop()
        if memory := min((gpu.memory or 0 for gpu in self.offered), default=0):
            # In GiB and with no unit, so that a constraint can compare it.
            attributes["gpu.memory"] = str(round(memory / 2**30))
        return attributes


def find_gpus(held_back: Collection[int] = (), visible: str | None = None) -> Gpus:
    """`visible` is the agent's own CUDA_VISIBLE_DEVICES, which narrows what it offers."""
    found, counted = _ask_nvml()
    if unknown := [number for number in held_back if not 0 <= number < counted]:
        raise AgentError(f"--hold-back-gpu: there is no GPU {unknown[0]}. NVML counts {counted}, from 0.")
    offered = [gpu for gpu in found if gpu.number not in held_back and _is_visible(gpu, visible)]
    # CUDA may skip a broken device, and then its numbers are no longer those of NVML.
    return Gpus(offered, counted, by_uuid=len(found) < counted)


def model_of(name: str) -> str:
    """The word that people use: `A100` for `NVIDIA A100-SXM4-80GB`, `RTX-4090` for a GeForce RTX 4090."""
    model = "-".join(word for word in name.split() if word not in _BRANDS) or name
    return match[0] if (match := _DATA_CENTRE_MODEL.match(model)) else model


def _is_visible(gpu: Gpu, visible: str | None) -> bool:
    return visible is None or any(
        word == str(gpu.number) or (word.startswith("GPU-") and gpu.uuid.startswith(word))
        for word in map(str.strip, visible.split(","))
    )


def _ask_nvml() -> tuple[list[Gpu], int]:
    nvml: Any = import_module("pynvml")
    try:
        nvml.nvmlInit()
        try:
            counted = nvml.nvmlDeviceGetCount()
            return [gpu for number in range(counted) if (gpu := _describe(nvml, number))], counted
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        if error.value != nvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            _logger.warning("No GPUs were found, because NVML failed: %s.", error)
        return [], 0


def _describe(nvml: Any, number: int) -> Gpu | None:
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(number)
        uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
    except nvml.NVMLError as error:
        _logger.warning("GPU %d is not offered, because NVML cannot read it: %s.", number, error)
        return None
    try:
        return Gpu(number, uuid, name, nvml.nvmlDeviceGetMemoryInfo(handle).total)
    except nvml.NVMLError:
        # A device that shares the machine's memory has none of its own.
        return Gpu(number, uuid, name, None)
