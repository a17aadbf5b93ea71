"""What runs inside a guarded program. This folder goes on its PYTHONPATH, so keep it bare."""
