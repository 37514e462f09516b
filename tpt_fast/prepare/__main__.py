"""Only the first part must succeed. The failure of another is reported when it is asked for."""

import functools
import sys
from contextlib import suppress

from tpt_fast.runtime.child import parent_s_job


def main() -> None:
    fields, cache_name, (needed, *likely) = parent_s_job()  # before the slow imports

    from safetensors import SafetensorError

    from tpt_fast.errors import ModelError
    from tpt_fast.models.source import ModelSource
    from tpt_fast.prepare.parts import write_part
    from tpt_fast.prepare.reference import Reference
    from tpt_fast.storage import cache

    reference = Reference(ModelSource(*fields))

    def build(part: str) -> None:
        cache.entry(f"{cache_name}/{part}", functools.partial(write_part, reference, part))

    try:
        build(needed)
    except ModelError as error:
        sys.exit(str(error))
    except (OSError, SafetensorError) as error:
        sys.exit(f"cannot write the cache: {error}; set TPT_FAST_CACHE to a writable folder with room")
    except Exception as error:  # open_clip has hundreds of models, and not all of them can be exported
        sys.exit(f"cannot prepare {reference.source} as {needed}: {type(error).__name__}: {str(error)[-500:]}")
    for part in likely:
        with suppress(Exception):
            build(part)


if __name__ == "__main__":
    main()
