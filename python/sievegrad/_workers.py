"""Gives a worker of `multiprocessing` that imports the package for itself a seed of its own.

A child that is forked after the import gets one from the generator.
"""

import sys

from sievegrad import _core


def seed_worker() -> None:
    if (multiprocessing := sys.modules.get("multiprocessing")) is None:
        return
    process = multiprocessing.current_process()
    # While a spawned worker imports the main module, it has its name but does not know its parent.
    if multiprocessing.parent_process() is None and not getattr(process, "_inheriting", False):
        return
    import hashlib  # Only workers pay for loading it.

    identity = repr((process.name, getattr(process, "_identity", ())))
    _core.manual_seed(int.from_bytes(hashlib.sha256(identity.encode()).digest()[:7], "little"))
