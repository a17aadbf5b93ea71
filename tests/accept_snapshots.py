"""`pytest --snapshot-update`, but all or nothing: `python -m tests.accept_snapshots [ARGS]`.

By itself, that option deletes the snapshot of a test that fails before it reaches the snapshot.
"""

import subprocess
import sys
from pathlib import Path


def snapshot_files():
    folders = (Path("tests"), Path("conformance"))
    return [path for folder in folders for path in folder.glob("**/__snapshots__/*.ambr")]


def main(arguments):
    before = {path: path.read_bytes() for path in snapshot_files()}
    status = subprocess.call([sys.executable, "-m", "pytest", "--snapshot-update", *arguments])
    if status:
        for path in snapshot_files():
            path.unlink()
        for path, content in before.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        print("A test failed, so no snapshot was changed.", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
