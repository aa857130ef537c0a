"""What the page is sent is a part of what the command would write."""

import base64
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import av
import numpy as np
import pytest
from page_support import Client, page_of, save_patchy
from PIL import Image
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler, progress, upscale_file
from armcuda.models.catalogue import shipped_models
from armcuda.models.fetching import FETCHED
from armcuda.page.streaming import Job, stream


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "restore", "scale": 2, "strength": 0.5},
        {"model": "plain", "budget": 0.3},
        {"model": "plain", "scale": 2.5, "eta": 0.3},
        {"model": "nearest", "scale": 3},
        {"size": "300x"},
    ],
    ids=str,
)
def test_a_region_is_that_of_the_saved_file(tmp_path, settings):
    save_patchy(source := tmp_path / "a.png", 101, 133)
    wanted = np.asarray(Image.open(upscale_file(source, **settings)))
    with page_of(tmp_path, source) as page:
        ask = partial(Client(page).ask, settings=settings)
        assert ask("describe")["result"] == [wanted.shape[1], wanted.shape[0]]
        region = ask("region", box=[131, 77, 260, 199], reduction=1)
        reduced = ask("region", box=[128, 64, 256, 192], reduction=4)
    assert largest_difference(region[:, :, :3], wanted[77:199, 131:260]) <= 1
    means = wanted[64:192, 128:256].reshape(32, 4, 32, 4, 3).mean((1, 3))
    assert largest_difference(reduced[:, :, :3], means) <= 1


@pytest.mark.parametrize("size", [(400, 280), (257, 180), (41, 29)])
def test_lanczos_is_that_of_the_whole_picture(tmp_path, size):
    pixels = save_patchy(tmp_path / "a.png")
    wanted = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))
    with page_of(tmp_path, tmp_path / "a.png") as page:
        for left, top, right, bottom in [(17, 9, 33, 20), (0, 0, 5, 3), (30, 20, *size)]:
            part = Client(page).ask(
                "lanczos", size=size, box=[left, top, right, bottom], reduction=1
            )
            assert largest_difference(part[:, :, :3], wanted[top:bottom, left:right]) <= 1


def test_a_picture_is_shown_upright_and_keeps_its_alpha(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = np.rot90(save_patchy(tmp_path / "a.png", channels=4, exif=exif), -1)
    with page_of(tmp_path, tmp_path / "a.png") as page:
        settings = {"model": "nearest", "scale": 2}
        shown = Client(page).ask("region", settings=settings, box=[0, 0, 140, 200], reduction=1)
    assert np.array_equal(shown[::2, ::2], pixels)


def test_the_plan_and_the_estimate_follow_the_dial(tmp_path):
    pixels = save_patchy(tmp_path / "a.png", 101, 133)
    wanted = Upscaler("plain").plan(pixels, budget=0.3)
    with page_of(tmp_path, tmp_path / "a.png") as page:
        ask = Client(page).ask
        plan = ask("plan", settings={"model": "plain", "budget": 0.3})
        least, most = (ask("estimate", settings={"branch": branch}) for branch in (0, 3))
    assert list(base64.b64decode(plan["branches"])) == wanted.branches.ravel().tolist()
    assert (plan["work"], plan["grid"]) == (wanted.cost, [5, 4])
    assert plan["shares"] == [np.mean(wanted.branches == branch) for branch in range(4)]
    assert 0 < least["seconds"] < most["seconds"]


def test_a_film_shows_the_frame_at_a_time(tmp_path):
    pictures = [patchy_image(48, 64, channels=1, seed=seed).repeat(3, 2) for seed in range(5)]
    with av.open(source := tmp_path / "a.mkv", "w") as film:
        track = film.add_stream("ffv1", 25, width=64, height=48, pix_fmt="yuv420p")
        for picture in [*pictures, None]:
            frame = None if picture is None else av.VideoFrame.from_ndarray(picture)
            film.mux(track.encode(frame))
    with av.open(upscale_file(source, scale=2, codec="ffv1", branch=2)) as film:
        wanted = [frame.to_ndarray(format="rgb24") for frame in film.decode(video=0)]
    with page_of(tmp_path, source) as page:
        ask = partial(Client(page).ask, settings={"scale": 2, "branch": 2})
        assert ask("describe")["film"] == {"rate": 25, "frames": 5}
        for index in (3, 0, 4):
            shown = ask("region", time=index / 25, box=[0, 0, 128, 96], reduction=1)
            assert psnr(shown[:, :, :3], wanted[index]) > 40


def test_a_film_on_its_side_is_shown_upright(tmp_path):
    picture = patchy_image(48, 64, channels=1).repeat(3, 2)
    with av.open(source := tmp_path / "a.mov", "w") as film:
        track = film.add_stream("png", 25, width=64, height=48, pix_fmt="rgb24")
        track.set_display_rotation(90)
        film.mux([*track.encode(av.VideoFrame.from_ndarray(picture)), *track.encode()])
    with page_of(tmp_path, source) as page:
        ask = partial(Client(page).ask, settings={"model": "nearest", "size": "96x"})
        assert ask("describe")["result"] == [96, 128]
        shown = ask("region", box=[0, 0, 96, 128], reduction=1)
        assert ask("thumbnail").shape == (64, 48, 4) and ask("estimate")["seconds"] > 0
    assert np.array_equal(shown[::2, ::2, :3], np.rot90(picture))


def test_models_in_a_folder_are_listed_and_run_and_a_bad_one_stops_no_other(tmp_path):
    pixels = save_patchy(tmp_path / "a.png", 20, 30)
    (folder := tmp_path / "models").mkdir()
    (folder / "bad.pth").write_bytes(b"nothing")
    random_model(scale=2).save(folder / "mine.safetensors")
    with page_of(tmp_path, tmp_path / "a.png", models=folder) as page:
        client = Client(page)
        models = {each["name"]: each for each in client.send("GET", "session").json["models"]}
        bad, mine = ({"model": models[name]["id"]} for name in ("bad.pth", "mine.safetensors"))
        assert "bad.pth" in client.ask("describe", settings=bad)["error"]
        assert client.ask("describe", settings=mine)["passes"] == "mine.safetensors x2"
        shown = client.ask("region", settings=mine, box=[0, 0, 60, 40], reduction=1)
        assert "x2" in client.send("GET", f"models/{mine['model']}").json["suits"]
    described = {name for name, each in models.items() if each["suits"]}
    assert described == {*shipped_models(), *FETCHED, "nearest"}
    assert largest_difference(shown[:, :, :3], Upscaler(folder / "mine.safetensors")(pixels)) <= 1


def test_errors_are_in_the_words_of_the_command(tmp_path):
    save_patchy(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("no picture")
    with page_of(tmp_path, tmp_path / "a.png", tmp_path / "b.png") as page:
        for file, name, settings in [(1, "b.png", {}), (0, "a.png", {"size": "large"})]:
            with pytest.raises(ValueError) as wanted:
                upscale_file(tmp_path / name, **settings)
            assert Client(page).ask("describe", file, settings=settings)["error"] == str(
                wanted.value
            )


def test_work_reports_progress_and_stops_when_nobody_listens():
    def endless():
        while not threading.Event().wait(0.001):
            progress.report(0.25)

    with ThreadPoolExecutor(1) as pool:
        job = Job(endless, pool, threading.Event())
        lines = stream(lambda: job, str)
        assert b"0.25\n" in lines
        lines.close()
        assert isinstance(job.future.exception(timeout=60), CancelledError)
