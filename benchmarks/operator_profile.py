"""The costliest operators of `tpt-kl` on the PyTorch back end, as JSON Lines: what is worth fusing next.

python -m benchmarks.operator_profile ViT-B-16:random cuda
"""

import json
import sys

from torch.profiler import profile

from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_frame, made_up_labels


def main() -> None:
    model, device = sys.argv[1:]
    classifier = Classifier(made_up_labels(100), model, "tpt-kl", device, backend="torch")
    frame = made_up_frame(1920, 1080, 0)
    classifier.classify(frame)
    with profile() as run:
        classifier.classify(frame)
    field = "self_cpu_time_total" if device == "cpu" else "self_device_time_total"
    for event in sorted(run.key_averages(), key=lambda event: -getattr(event, field))[:20]:
        print(json.dumps({"operator": event.key[:120], "calls": event.count, "ms": getattr(event, field) / 1000}))


if __name__ == "__main__":
    main()
