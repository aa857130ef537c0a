"""What PyAV leaves out of FFmpeg: its log, and graphs of filters written as text."""

import os
from typing import Any

os.environ.setdefault("SVT_LOG", "0")  # the AV1 encoder reads it once, and else prints a banner

# PyAV's annotations lack much of what these pass through to FFmpeg, and differ between versions.
Container = Any
Stream = Any
Frame = Any
Packet = Any
