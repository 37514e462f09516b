"""From facts about an installation to findings and their fixes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tpt_fast.doctor.facts import Facts
from tpt_fast.runtime.extras import install_command

# All of these install into the same folder.
_ORT_PACKAGES = tuple(
    f"onnxruntime{suffix}" for suffix in ("", "-gpu", "-openvino", "-directml", "-rocm", "-qnn", "-training")
)
_GET_TORCH = "https://pytorch.org/get-started/locally/"
_GET_ORT = "https://onnxruntime.ai/docs/install/"


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "note", "problem"]
    detail: str
    fix: str = ""


def diagnose(facts: Facts) -> list[Finding]:
    return [*_torch(facts), *_onnxruntime(facts), *_gpu(facts), *_files(facts), _outcome(facts)]


def _torch(facts: Facts) -> Iterator[Finding]:
    reinstall = f"install torch and torchvision together, as {_GET_TORCH} shows"
    if facts.torch_error:
        yield Finding("torch", "problem", f"it cannot be imported: {facts.torch_error}", reinstall)
        return
    yield Finding("torch", "ok", f"{facts.packages.get('torch')}, {_built_for(facts.torch_cuda)}")
    if facts.torchvision_error:
        yield Finding("torchvision", "problem", f"no new model can be prepared: {facts.torchvision_error}", reinstall)


def _onnxruntime(facts: Facts) -> Iterator[Finding]:
    found = [name for name in _ORT_PACKAGES if name in facts.packages]
    install = f"pip install {'onnxruntime-gpu' if facts.gpu else 'onnxruntime'}"
    reinstall = f"pip uninstall -y {' '.join(found)} && {install}" if found else install
    if len(found) > 1:
        yield Finding("onnxruntime", "problem", f"{' and '.join(found)} overwrite each other's files", reinstall)
    elif facts.ort_error:
        yield Finding("onnxruntime", "problem", f"it cannot be imported: {facts.ort_error}", reinstall)
    else:
        version = " ".join(f"{name} {facts.packages[name]}" for name in found)
        yield Finding("onnxruntime", "ok", f"{version}, {_built_for(facts.ort_cuda)}")


def _gpu(facts: Facts) -> Iterator[Finding]:
    if facts.torch_error:
        return
    if not facts.gpu:
        yield _no_gpu(facts)
        return
    yield Finding("GPU", "ok", f"{facts.gpu}, driver {facts.driver or 'unknown'}")
    ours, theirs = _major(facts.torch_cuda), _major(facts.ort_cuda)
    if theirs and ours != theirs:
        detail = f"torch is built for CUDA {ours}, and ONNX Runtime for CUDA {theirs}"
        fix = f"install torch for CUDA {theirs} ({_GET_TORCH}), or onnxruntime-gpu for CUDA {ours} ({_GET_ORT})"
        yield Finding("CUDA", "problem", detail, fix)
    if facts.route_failures:
        fix = (
            f"ONNX Runtime needs onnxruntime-gpu for CUDA {ours} ({_GET_ORT}). "
            "Triton needs Linux, compute capability 8.0, a C compiler and Python's headers (gcc, python3-dev)"
        )
        yield Finding("GPU trial", "note" if facts.route else "problem", facts.route_failures, fix)


def _no_gpu(facts: Facts) -> Finding:
    if not facts.driver:
        return Finding("GPU", "note", "no NVIDIA driver reports one")
    if not facts.torch_cuda:
        return Finding(
            "GPU", "problem", "there is one, but this torch has no CUDA", f"install a CUDA build: {_GET_TORCH}"
        )
    detail = f"torch is built for CUDA {facts.torch_cuda}, and cannot use the GPU with driver {facts.driver}"
    fix = f"update the driver, or install torch for the CUDA version that nvidia-smi shows: {_GET_TORCH}"
    return Finding("GPU", "problem", detail, f"{fix}. Check CUDA_VISIBLE_DEVICES too")


def _files(facts: Facts) -> Iterator[Finding]:
    if facts.cache_writable:
        yield Finding("cache", "ok", facts.cache)
    else:
        fix = "set TPT_FAST_CACHE to a writable folder, or run from a --bundle"
        yield Finding("cache", "note", f"{facts.cache} is not writable", fix)
    if facts.missing_extras:
        fix = install_command(facts.missing_extras)
        yield Finding("extras", "note", f"not installed: {', '.join(facts.missing_extras)}", fix)
    if facts.bundle and not facts.torch_error:
        status: Literal["ok", "problem"] = "problem" if facts.bundle_error else "ok"
        yield Finding("bundle", status, facts.bundle_error or f"{facts.bundle}: every file matches its checksum")


def _outcome(facts: Facts) -> Finding:
    if facts.torch_error or (facts.ort_error and not facts.gpu):
        return Finding("will run", "problem", "nothing, until the problems above are fixed")
    on_cpu = f"onnxruntime-cpu, torch kernels, {facts.threads} threads"
    if not facts.gpu:
        return Finding("will run", "ok", f"{on_cpu}: torch sees no GPU")
    if not facts.is_tried:
        return Finding("will run", "note", "not known yet: the GPU is tried on a model's first use")
    if facts.route:
        return Finding("will run", "ok", f"{facts.route}: it passed its trial")
    return Finding("will run", "ok", f"{on_cpu}: nothing passed a trial on the GPU")


def _built_for(cuda: str | None) -> str:
    return f"built for CUDA {cuda}" if cuda else "built for the CPU"


def _major(version: str | None) -> str:
    return (version or "").partition(".")[0]
