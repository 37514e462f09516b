"""A model's tokenizer and text tower. Neither is loaded until a label has to be read."""

from functools import cached_property

from tpt_fast.errors import SettingsError
from tpt_fast.models.manifest import TEXT_FILE
from tpt_fast.models.store import TEXT, ModelFiles
from tpt_fast.runtime.device import Device
from tpt_fast.storage.tensors import StoredTensors
from tpt_fast.text.tokenizer import Tokenizer
from tpt_fast.text.tower import TextTower
from tpt_fast.text.words import LEFT_OUT, WORDS


class Reader:
    def __init__(self, files: ModelFiles, device: Device) -> None:
        self.files, self.stored = files, StoredTensors(lambda: files.part(TEXT) / TEXT_FILE)
        self.tower = TextTower(self.stored, files.manifest, device)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        self.check_tower()
        return Tokenizer(self.files.part(TEXT), self.files.manifest.text_cleaning)

    def check_tower(self) -> None:
        if WORDS not in self.stored:
            raise SettingsError(LEFT_OUT)

    def release(self) -> None:
        """Frees their memory until they are needed again."""
        vars(self).pop("tokenizer", None)
        self.tower.release()
