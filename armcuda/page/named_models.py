"""What each model with a name suits, in the order of the page's list."""

SUITS = {
    "restore": "JPEGs, scans and noisy photographs. It can invent small detail.",
    "plain": "Clean photographs, screenshots and line art",
    "drawn": "Cartoons, anime and manga",
    "plain-lossy": "JPEGs, where faithfulness matters more than looks",
    "plain-large": "Clean photographs, for four times the work of plain",
    "video": "Films, in real time",
    "nearest": "Pixel art: each pixel becomes a block",
    "fsrcnn": "Comparisons with the ARM paper",
    "espcn": "Comparisons with the classic sub-pixel network",
    "realesr-general": "Real-ESRGAN's small model, for damaged photographs",
    "realesr-anime": "Real-ESRGAN's small model, for anime",
    "realesrgan-x4plus": "Real-ESRGAN's large model, which paints texture and is slow",
}
