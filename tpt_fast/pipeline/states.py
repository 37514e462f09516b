"""Which saved states a stream may go on from."""

from pathlib import Path

from tpt_fast.errors import StateError
from tpt_fast.models.source import name_of_key
from tpt_fast.storage.state_file import Identity


def model_of(saved: Identity) -> str | None:
    """The name to pass for it. Format 1 kept only a key, from which local weights cannot be found."""
    return saved.model_name or name_of_key(saved.model)


def check_model(path: Path, saved: Identity, ours: Identity) -> None:
    if saved.model != ours.model:
        name = model_of(saved)
        advice = f"pass model={name!r}" if name else "pass the model that it was made with"
        raise StateError(f"{path} was saved for another model: {advice}")


def check_memory(saved: Identity, ours: Identity, remembers_labels: bool) -> None:
    if saved.method != ours.method:
        raise StateError(f"it was saved for another method, {saved.method}")
    bound = {"label set": "labels", "prompt": "wording", f"fit, {saved.fit}": "fit"} if remembers_labels else {}
    for what, field in bound.items():
        if getattr(saved, field) not in (None, getattr(ours, field)):
            raise StateError(f"it was saved for another {what}")
