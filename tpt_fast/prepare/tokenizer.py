"""A model's tokenizer, in the form that loads soonest."""

import json
import shutil
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]

from tpt_fast.text.tokenizer import JSON_FILE, SENTENCEPIECE_FILE, clip_tokenizer


def write_tokenizer(published: Path | None, folder: Path) -> None:
    """`published` is a tokenizer.json, or None for CLIP's."""
    if published is None:
        clip_tokenizer().save(str(folder / JSON_FILE), pretty=False)
    elif (model := json.loads(published.read_bytes())["model"])["type"] == "BPE" and model.get("byte_fallback"):
        (folder / SENTENCEPIECE_FILE).write_bytes(_as_sentencepiece(model))
    else:
        shutil.copyfile(published, folder / JSON_FILE)


def _as_sentencepiece(model: dict[str, Any]) -> bytes:
    """Gemma's was converted from this form, which loads in a tenth of the time and memory."""
    proto, ranks = ModelProto(), dict[str, int]()
    for rank, pair in enumerate(model["merges"]):
        ranks.setdefault("".join(pair), rank)
    kinds = ModelProto.SentencePiece
    special = {model["unk_token"]: kinds.UNKNOWN} | {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    pieces = sorted(model["vocab"], key=model["vocab"].get)
    for piece in pieces:
        piece = "<0x09>" if piece == "\t" and "<0x09>" not in model["vocab"] else piece  # the conversion renamed it
        proto.pieces.add(piece=piece, score=-ranks.get(piece, 0), type=special.get(piece, kinds.NORMAL))
    proto.trainer_spec.model_type, proto.trainer_spec.byte_fallback = TrainerSpec.BPE, True
    proto.normalizer_spec.add_dummy_prefix = proto.normalizer_spec.remove_extra_whitespaces = False
    return proto.SerializeToString()
