"""The Groovy scripts that come with histobridge."""

from pathlib import Path

from histobridge.support.files import StrPath, check_output, write_bytes

_PACKAGE = Path(__file__).parents[2]


def copy_groovy_scripts(folder: StrPath, *, force: bool = False) -> list[Path]:
    """Copy the scripts into a folder, and return the copies."""
    # A wheel has them inside the package, and a checkout beside it.
    home = _PACKAGE / "groovy" if (_PACKAGE / "groovy").is_dir() else _PACKAGE.parent / "groovy"
    copies = {Path(folder) / path.name: path.read_bytes() for path in sorted(home.glob("*.groovy"))}
    for path, script in copies.items():
        if not (path.is_file() and path.read_bytes() == script):
            check_output(path, force=force)
    for path, script in copies.items():
        write_bytes(path, script, backup=True)
    return list(copies)
