"""From ImageScope and QuPath annotations to trained models, and back as polygons."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so commands start quickly.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name != "__version__":
        return _load(name)
    from importlib.metadata import version

    return version(__name__)
