import gc
import sys

# A run is short and keeps most of what it makes, so frequent collections find little.
gc.set_threshold(500_000)

from .cli import main  # noqa: E402

status = main(sys.argv[1:])
gc.freeze()
sys.exit(status)
