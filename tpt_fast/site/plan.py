"""What a site is to do, checked, whether a command line or a file said so. None of this needs a heavy library."""

import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult

from tpt_fast.camera.settings import Viewpoint

if TYPE_CHECKING:
    from tpt_fast.classifier import Classifier


@dataclass(frozen=True)
class Recipe:
    """For a classifier. Cameras with equal recipes share one, and it outlasts an edit that leaves its recipe equal."""

    key: str
    build: Callable[[], "Classifier"] = field(compare=False, repr=False)


@dataclass(frozen=True)
class CameraPlan:
    viewpoint: Viewpoint
    recipe: Recipe
    every_frame: bool
    top: int
    snapshots: Path | None
    snapshots_mb: float
    annotate: Path | None


@dataclass(frozen=True, kw_only=True)
class ReceiverPlan:
    url: SplitResult = field(repr=False)
    queue: int = 10_000
    timeout: float = 10.0
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def tls(self) -> ssl.SSLContext | None:
        """The files are read each time, as certificates are renewed."""
        if self.url.scheme not in ("https", "mqtts"):
            return None
        context = ssl.create_default_context(cafile=self.ca)
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key, lambda: b"")  # or it asks the terminal for a password
        return context


@dataclass(frozen=True, kw_only=True)
class WebhookPlan(ReceiverPlan):
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class MqttPlan(ReceiverPlan):
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    topic: str = "tpt-fast"
    discovery: bool = True
    discovery_prefix: str = "homeassistant"


@dataclass(frozen=True)
class PagePlan:
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class SitePlan:
    cameras: Mapping[str, CameraPlan]
    form: str
    """Of the rows on standard output."""
    webhook: WebhookPlan | None = None
    mqtt: MqttPlan | None = None
    page: PagePlan | None = None
