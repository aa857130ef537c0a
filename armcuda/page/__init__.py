"""The page of `armcuda view`: a small server over `Upscaler` and the command's own saving."""
