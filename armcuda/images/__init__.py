"""Arrays, tensors, PIL images and video frames as views of pixels, and work on those pixels."""
