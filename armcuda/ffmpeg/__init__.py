"""What PyAV leaves out of FFmpeg: its log, and graphs of filters written as text."""
