"""Shaders in FFmpeg's libplacebo and in mpv, on Mesa's software drivers, against our engine."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage import data
from support import largest_difference, psnr, random_model
from training.picture_sets import refuse, succeed

from armcuda import Upscaler
from armcuda.export import export_model
from armcuda.networks.builder import build_graph

# Odd, and more than one work group each way.
PICTURE = np.ascontiguousarray(data.astronaut()[60:171:3, 150:303:3])
GREY = np.ascontiguousarray(PICTURE[:, :, 1])
SCREENSHOT = """
mp.register_event("playback-restart", function()
    mp.commandv("screenshot-to-file", "shot.png", "window")
    mp.command("quit")
end)
"""


def ffmpeg(*words, **options):
    command = ["ffmpeg", "-v", "warning", "-init_hw_device", "vulkan", *words]
    return subprocess.run(command, capture_output=True, **options)


@pytest.fixture(scope="module")
def libplacebo():
    trial = "-f lavfi -i color=s=16x16:d=0.01 -vf hwupload,libplacebo -f null -"
    if not shutil.which("ffmpeg") or ffmpeg(*trial.split()).returncode:
        pytest.skip("needs an ffmpeg with libplacebo, and a Vulkan driver")

    def run(shader, pixels, scale):
        """Grey goes in as full-range luma beside neutral chroma."""
        (height, width), is_grey = pixels.shape[:2], pixels.ndim == 2
        layout, rest = "yuv444p" if is_grey else "rgba", np.full((height, width), 128, np.uint8)
        frame = np.stack([pixels, rest, rest]) if is_grey else np.dstack([pixels, rest | 255])
        options = f"w=iw*{scale}:h=ih*{scale}:dithering=none:custom_shader_path={shader.name}"
        done = ffmpeg(
            *f"-f rawvideo -pix_fmt {layout} -s {width}x{height} -color_range pc -i -".split(),
            *("-vf", f"hwupload,libplacebo={options}:format={layout},hwdownload,format={layout}"),
            *("-f", "rawvideo", "-"),
            input=frame.tobytes(),
            cwd=shader.parent,
        )
        assert done.returncode == 0, done.stderr.decode()
        result, size = np.frombuffer(done.stdout, np.uint8), (height * scale, width * scale)
        return result.reshape(3, *size)[0] if is_grey else result.reshape(*size, 4)[:, :, :3]

    return run


def assert_agrees(result, model, pixels):
    upscaler = Upscaler(model, precision="fp32")
    expected = upscaler(pixels, branch=-1)
    assert psnr(result, expected) > 50
    assert largest_difference(result, expected) <= 2  # so at the borders too
    assert psnr(upscaler(pixels, branch=0), expected) < 42, "the shader might be off"


def test_the_video_model_in_ffmpeg(libplacebo, tmp_path, capsys):
    succeed(capsys, "export", "video", "--scale", 2, "-o", tmp_path / "video.glsl")
    assert_agrees(
        libplacebo(tmp_path / "video.glsl", GREY, 2), Upscaler("video", scale=2).model, GREY
    )


def every_activation(net, width, scale):
    net.padding, net.skip, net.mean = "reflect", "nearest", (0.4, 0.5, 0.45)
    x = net.clip(net.conv(net.image, 2), -0.3, 0.4)
    x = net.prelu(net.conv(net.silu(net.conv(net.pad(x, "edge"), 4, groups=2)), 2))
    x = net.sigmoid(net.conv(x, 1, 1) * 4) - 0.5
    net.conv(net.conv(x, 2, 3, "tanh"), 3, upscale=scale)


def more_channels_than_shared_memory_holds(net, width, scale):
    net.skip = "bilinear"
    net.conv(net.conv(net.image, 19, 3, "leaky", centred=True), 3, upscale=scale)


def two_shuffles(net, width, scale):
    net.channels, net.skip = 1, "bicubic"
    net.conv(net.conv(net.image, 5, 3, "relu", upscale=2), 1, upscale=scale // 2)


def no_skip(net, width, scale):
    net.conv(net.image, 3, upscale=scale)


@pytest.mark.parametrize(
    ("backbone", "scale"),
    [
        (every_activation, 2),
        (more_channels_than_shared_memory_holds, 1),
        (two_shuffles, 4),
        (no_skip, 3),
    ],
)
def test_any_chain_in_ffmpeg(libplacebo, tmp_path, backbone, scale):
    model = random_model(build_graph(backbone, [1], scale, "chain"))
    pixels = GREY if model.channels == 1 else PICTURE
    export_model(model, 1, tmp_path / "a.glsl")
    assert_agrees(libplacebo(tmp_path / "a.glsl", pixels, scale), model, pixels)


@pytest.mark.parametrize(("output", "turns"), [("gpu", 0), ("gpu", 1), ("gpu-next", 0)])
def test_mpv_shows_our_picture_also_of_a_rotated_film(tmp_path, output, turns):
    if not (shutil.which("mpv") and shutil.which("xvfb-run")):
        pytest.skip("needs mpv, xvfb-run and Mesa")
    model, (height, width) = random_model(build_graph(two_shuffles, [1], 2, "chain")), GREY.shape
    export_model(model, 1, tmp_path / "a.glsl")
    header = f"YUV4MPEG2 W{width} H{height} F1:1 A1:1 C444 XCOLORRANGE=FULL\nFRAME\n"
    (tmp_path / "a.y4m").write_bytes(header.encode() + GREY.tobytes() + b"\x80" * 2 * GREY.size)
    (tmp_path / "shot.lua").write_text(SCREENSHOT)
    options = f"--vo={output} --gpu-sw --gpu-context=x11egl --video-rotate={90 * turns} --pause"
    options += " --no-config --no-osc --window-scale=2 --glsl-shader=a.glsl --script=shot.lua"
    command = ["xvfb-run", "--auto-servernum", "mpv", *options.split(), "a.y4m"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
    shot = np.asarray(Image.open(tmp_path / "shot.png").convert("L"))
    assert_agrees(shot, model, np.ascontiguousarray(np.rot90(GREY, -turns)))


@pytest.mark.parametrize(
    ("backbone", "reason"),
    [("espcn", "layer 1 is 5x5"), ("span", "has a skip connection or a gate")],
)
def test_other_networks_are_refused_by_name(tmp_path, capsys, backbone, reason):
    random_model(backbone, widths=[4]).save(tmp_path / "a.safetensors")
    error = refuse(capsys, "export", tmp_path / "a.safetensors", "-o", tmp_path / "a.glsl")
    assert backbone in error
    assert reason in error
    assert not (tmp_path / "a.glsl").exists()


def test_a_models_name_cannot_add_a_directive(tmp_path):
    model = random_model("video", 2, [1])
    named = replace(model, graph=replace(model.graph, backbone="x\n//!HOOK OUTPUT\n"))
    export_model(named, 1, tmp_path / "a.glsl")
    assert "//!HOOK OUTPUT" not in (tmp_path / "a.glsl").read_text()
