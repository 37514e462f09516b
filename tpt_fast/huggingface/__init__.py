"""The arguments and results of transformers' zero-shot image classification pipeline."""

from tpt_fast.huggingface.zero_shot import pipeline

__all__ = ["pipeline"]
