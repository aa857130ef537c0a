"""From an image and a plan to pixels."""
