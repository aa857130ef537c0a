import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from file_support import (
    command,
    command_line,
    run_python,
    save_picture,
    smooth_picture,
    unix_only,
    visible_files,
)
from PIL import Image
from support import patchy_image, random_model

from armcuda import upscale, upscale_file
from armcuda.files import ranks
from armcuda.files.api import FolderError
from armcuda.files.batch import Batch
from armcuda.files.pictures import png
from armcuda.files.report import Report
from armcuda.files.settings import Settings
from armcuda.pipeline import Pipeline

pytestmark = pytest.mark.usefixtures("all_looks_clean")
NAMES = ["a.png", "sub/b.JPG", "sub/深い/c.webp"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(NAMES):
        save_picture(tmp_path / "photos" / name, seed)
    return tmp_path / "photos"


def contents(folder):
    return {name: (folder / name).read_bytes() for name in visible_files(folder)}


def redone(capsys, *words):
    """The names of the inputs that a run works on."""
    capsys.readouterr()
    assert command(*words) == 0
    lines = capsys.readouterr().out.splitlines()
    return [
        Path(line.split()[0]).as_posix().removeprefix("photos/") for line in lines if " -> " in line
    ]


def test_subfolders_are_mirrored_beside_the_folder(photos, capsys):
    (photos / "notes.txt").write_text("hello")
    (photos / "._a.png").write_bytes(b"a Mac's leavings")
    if os.name != "nt":  # where a link needs a privilege
        (photos / "sub" / "loop").symlink_to(photos)
    assert command("photos/") == 0
    assert capsys.readouterr().out.endswith(
        "3 written, 1 passed over as neither picture nor video\n"
    )
    assert visible_files(photos.with_name("photos-x4")) == NAMES
    assert np.array_equal(Image.open("photos-x4/a.png"), upscale(smooth_picture()))


def test_no_two_inputs_share_an_output(photos, tmp_path):
    others = ["photos/a.bmp", "photos/A.tif", "photos/a.bmp.png", "else/a.png", "more/photos/a.png"]
    for seed, name in enumerate(["loose/a.png", *others], 10):
        save_picture(tmp_path / name, seed)
    words = ["photos", "else/a.png", "loose/a.png", "more/photos", "-o", "out", "--format", "png"]
    assert command(*words) == 0
    results = contents(tmp_path / "out")
    assert len({name.lower() for name in results}) == len(set(results.values())) == 9
    save_picture(photos / "a.avif", 20)  # a newcomer that sorts first takes nobody's place
    assert command(*words) == 0
    assert contents(tmp_path / "out").items() > results.items()


@unix_only
def test_a_bad_file_is_named_and_the_rest_go_on(photos, capsys):
    (photos / "0.jpg").write_bytes(b"\xff\xd8\xff nonsense")
    (photos / "1.png").symlink_to("nowhere")
    os.mkfifo(photos / "2.gif")
    (photos / "3.mp4").write_bytes(b"nonsense")
    assert command("photos", "-o", "out") == 1
    named = sorted(line.split(": ")[1] for line in capsys.readouterr().err.splitlines())
    assert named == ["photos/0.jpg", "photos/1.png", "photos/2.gif", "photos/3.mp4"]
    assert visible_files(photos.with_name("out")) == NAMES
    with pytest.raises(FolderError, match="4 of the files") as caught:
        upscale_file("photos", "again")
    assert sorted(map(str, caught.value.failures)) == named
    assert visible_files(photos.with_name("again")) == NAMES


def test_a_folder_with_nothing_to_do_is_an_error(tmp_path, capsys):
    assert command(tmp_path) == 1
    assert "no pictures or videos in" in capsys.readouterr().err


def test_a_second_run_redoes_only_what_changed(photos, tmp_path, capsys):
    assert redone(capsys, "photos", "-o", "out") == NAMES
    assert redone(capsys, "photos", "-o", "out", "--threads", 2, "--crf", 30) == []
    source = save_picture(photos / "d.bmp")
    assert redone(capsys, "photos", "-o", "out") == ["d.bmp"]
    before = source.stat()
    os.utime(save_picture(source, seed=9), ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "out" / "a.png").unlink()
    assert redone(capsys, "photos", "-o", "out") == ["a.png", "d.bmp"]
    for change in (["--eta", 1], ["--scale", 2], ["--quality", 50], ["--dpi", 9], ["--map"], []):
        assert len(redone(capsys, "photos", "-o", "out", *change)) == (4 if change else 0)
    assert len(visible_files(tmp_path / "out")) == 8


def test_a_retrained_model_redoes_everything(photos, capsys):
    for seed, expected in ((0, NAMES), (0, []), (1, NAMES)):
        random_model("plain", 2, seed=seed).save("mine.safetensors")
        assert redone(capsys, "photos", "--model", "mine.safetensors") == expected


def test_copying_or_renaming_the_folders_redoes_nothing(photos, tmp_path, capsys):
    redone(capsys, "photos", "-o", "out")
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    photos.rename("renamed")
    assert redone(capsys, "renamed", "-o", "copy") == []


@pytest.mark.parametrize("outputs", [["photos"] * 2, ["photos/big"] * 2, ["photos/1", "photos/2"]])
def test_results_inside_the_input_folder_harm_nothing_and_are_not_inputs(photos, outputs, capsys):
    before = contents(photos)
    assert redone(capsys, "photos", "-o", outputs[0]) == NAMES
    assert redone(capsys, "photos", "-o", outputs[1], "--eta", 1) == NAMES
    assert len(contents(photos)) == 3 + 3 * len(set(outputs))
    assert contents(photos).items() > before.items()


def test_a_repeated_wildcard_does_not_take_its_own_results(photos, capsys):
    assert redone(capsys, *photos.glob("*.png")) == [(photos / "a.png").as_posix()]
    assert redone(capsys, *photos.glob("*.png")) == []
    assert redone(capsys, "photos/a-x4.png", "--scale", 2) == ["a-x4.png"]


@pytest.mark.parametrize("link", ["same", "hard", *["symbolic", "folder"] * (os.name != "nt")])
def test_an_input_is_not_overwritten_by_another_of_its_names(photos, link, tmp_path, capsys):
    before, target = contents(photos), tmp_path / "link.png"
    if link == "folder":
        (tmp_path / "alias").symlink_to(photos)
        target = tmp_path / "alias" / "a.png"
    elif link == "same":
        target = photos / "sub" / ".." / "a.png"
    else:
        (target.hardlink_to if link == "hard" else target.symlink_to)(photos / "a.png")
    assert command("photos/a.png", "-o", target) == 1
    assert "never overwritten" in capsys.readouterr().err
    assert contents(photos) == before


def test_a_user_s_file_is_overwritten_only_if_named(photos, tmp_path):
    theirs = [photos / "a-x4.png", tmp_path / "out" / "a.png", tmp_path / "named-map.png"]
    for path in [*theirs, tmp_path / "named.png"]:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"mine")
    assert upscale_file("photos/a.png").name == "a-x4-2.png"
    assert upscale_file("photos/a.png", "out").name == "a-2.png"
    assert Image.open(upscale_file("photos/a.png", "named.png", map=True)).size == (144, 96)
    theirs.append(photos / "a-x4-2.png")
    theirs[-1].write_bytes(b"mine")  # a result that they have edited is theirs too
    assert upscale_file("photos/a.png", eta=1).name == "a-x4-3.png"
    assert {path.read_bytes() for path in theirs} == {b"mine"}


def test_a_file_that_appears_during_the_work_is_left_alone(photos, monkeypatch):
    def write(*arguments, original=png.write):
        (photos / "a-x4.png").write_bytes(b"mine")
        original(*arguments)

    monkeypatch.setattr(png, "write", write)
    assert command("photos/a.png") == 1
    assert (photos / "a-x4.png").read_bytes() == b"mine"


@pytest.mark.parametrize("victim", ["fsync", "replace"])
def test_a_killed_run_leaves_no_half_file_and_the_next_tidies_up(photos, victim, tmp_path):
    program = f"""
import os
from armcuda import upscale_file
os.{victim} = lambda *_: os._exit(9)
upscale_file("photos", "out")
"""
    assert run_python(program).returncode == 9
    left = visible_files(tmp_path / "out")
    assert left and all(".partial" in name for name in left)
    assert command("photos", "-o", "out") == 0
    assert visible_files(tmp_path / "out") == NAMES


@unix_only
def test_a_full_disk_keeps_the_old_results_in_every_format(tmp_path):
    from video_support import make_video

    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    for suffix in ["png", "jpg", "webp", "tif", "bmp", "gif", "avif"]:
        Image.fromarray(patchy_image(48, 48)).save(source / f"a.{suffix}")
    make_video(source / "a.mp4")
    make_video(source / "a.mkv")
    upscale_file(source, out, scale=2)
    before = contents(out)
    program = """
import resource, sys
from armcuda.cli.main import main
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
sys.exit(main(["upscale", sys.argv[1], "-o", sys.argv[2]]))
"""
    finished = run_python(program, source, out)
    assert finished.returncode == 1
    assert finished.stderr.count(os.strerror(errno.EFBIG)) == len(finished.stderr.splitlines()) == 9
    assert contents(out) == before


def test_a_ledger_line_cut_short_costs_nothing_else(photos, tmp_path, capsys):
    redone(capsys, "photos", "-o", "out")
    with (tmp_path / "out" / ".armcuda-done.jsonl").open("a") as ledger:
        ledger.write('{"name": "d.p')
    save_picture(photos / "d.png")
    assert redone(capsys, "photos", "-o", "out") == ["d.png"]
    assert redone(capsys, "photos", "-o", "out") == []


def test_upscaling_overlaps_encoding_and_memory_is_bounded(tmp_path, monkeypatch):
    for index in range(20):
        save_picture(tmp_path / "in" / f"{index}.png")
    results, alive, second_is_upscaled = [], [], threading.Event()

    def run(*arguments, original=Pipeline.__call__):
        result = original(*arguments)
        results.append(weakref.ref(result))
        alive.append(sum(each() is not None for each in results))
        if len(results) == 2:
            second_is_upscaled.set()
        return result

    def write(picture, *arguments, original=png.write):
        original(picture, *arguments)
        assert second_is_upscaled.wait(60)

    monkeypatch.setattr(Pipeline, "__call__", run)
    monkeypatch.setattr(png, "write", write)
    upscale_file(tmp_path / "in", threads=1)
    assert len(alive) == 20 and max(alive) <= 3


@unix_only
def test_a_terminal_gets_a_progress_bar(photos):
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(command_line("photos"), stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    # One read may give only a part. Linux ends a closed terminal's text with an error.
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while part := terminal.read(4096):
            shown += part
    assert b"| 3/3 [" in shown


def test_a_late_rank_takes_its_own_share_whatever_the_others_wrote(photos, monkeypatch, capsys):
    save_picture(photos / "a.bmp", 7)
    monkeypatch.setenv("WORLD_SIZE", "2")
    shares = []
    for rank in "10":
        monkeypatch.setenv("RANK", rank)
        shares.append(redone(capsys, "photos", "-o", "photos", "--format", "png"))
    assert shares == [["a.png", NAMES[2]], ["a.bmp", NAMES[1]]]
    assert len(set(contents(photos).values())) == 8


def test_the_python_call_shares_only_when_asked(photos, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("RANK", "1")
    assert visible_files(upscale_file("photos", "all")) == NAMES
    assert visible_files(upscale_file("photos", "part", share=True)) == NAMES[1:2]


@pytest.mark.parametrize(
    ("gpus", "asked", "device"),
    [
        (4, None, "cuda:3"),
        (2, "cuda", "cuda:1"),
        (0, None, None),
        (4, "cpu", "cpu"),
        (8, "cuda:4", "cuda:7"),
    ],
)
def test_each_rank_takes_its_own_gpu(gpus, asked, device, monkeypatch):
    monkeypatch.setattr(ranks, "usable_gpus", lambda: gpus)
    assert ranks.Rank(7, 8, 3).device("cuda:1") == "cuda:1"
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert ranks.Rank(7, 8, 3).device(asked) == device
    assert ranks.Rank().device(None) is None


@unix_only
def test_under_torchrun_one_rank_s_bad_file_does_not_stop_the_other(photos, tmp_path):
    pytest.importorskip("torch")
    (photos / "0.png").write_bytes(b"")
    (tmp_path / "slow_rank.py").write_text("""
import os, sys, time
from armcuda.cli.main import main
if os.environ["RANK"] == "1":
    while not os.path.exists("out/sub/b.JPG"):
        time.sleep(0.1)
    time.sleep(3)
sys.exit(main(sys.argv[1:]))
""")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}", "slow_rank.py"]
    finished = subprocess.run(
        [*launcher, "upscale", "photos", "-o", "out"], capture_output=True, text=True, timeout=240
    )
    assert finished.returncode != 0 and finished.stderr.count("photos/0.png: it is damaged") == 1
    assert "rank 0: 1 written, 1 failed" in finished.stdout
    assert "rank 1: 2 written" in finished.stdout
    assert visible_files(tmp_path / "out") == NAMES


def test_a_folder_that_is_yet_to_be_made_does_not_hide_the_input(photos, capsys):
    before = contents(photos)
    assert command("photos/a.png", "-o", "photos/nodir/../a.png") == 1
    assert "never overwritten" in capsys.readouterr().err
    assert command("photos/a.png", "-o", "photos/nodir/../") == 0
    assert contents(photos).items() > before.items()


def test_two_runs_into_one_folder_keep_all_their_results(tmp_path, capsys):
    for seed in range(6):
        save_picture(tmp_path / "XY"[seed % 2] / f"{seed // 2}.png", seed)
    first, second = (
        Batch([tmp_path / name], tmp_path / "out", Settings(), Report(), ranks.Rank())
        for name in "XY"
    )
    with ThreadPoolExecutor() as pool:  # both have chosen their names before either writes
        list(pool.map(Batch.run, (first, second)))
    assert (first.written, second.written) == (3, 3)
    assert len(set(contents(tmp_path / "out").values())) == 6
    for job in [*first.listing.jobs, *second.listing.jobs]:
        assert np.array_equal(Image.open(job.target), upscale(np.asarray(Image.open(job.source))))
    assert redone(capsys, tmp_path / "X", "-o", tmp_path / "out") == []
    assert redone(capsys, tmp_path / "Y", "-o", tmp_path / "out") == []


@unix_only
def test_private_files_and_folders_have_private_results(photos, tmp_path):
    (photos / "a.png").chmod(0o600)
    (photos / "sub" / "深い").chmod(0o700)
    umask = os.umask(0o022)
    upscale_file("photos", "out", map=True)
    upscale_file("photos/a.png", "out/named.gif")
    os.umask(umask)
    names = ["a.png", "a-map.png", "named.gif", "sub/深い", "sub/b.JPG", "sub"]
    modes = [(tmp_path / "out" / name).stat().st_mode & 0o777 for name in names]
    assert modes == [0o600, 0o600, 0o600, 0o700, 0o644, 0o755]


def test_a_rank_left_over_in_the_shell_drops_nothing_in_silence(photos, monkeypatch, capsys):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert redone(capsys, "photos/a.png") == ["a.png"]
    assert command("missing.png") == 1
    assert command("photos/sub/深い") == 0
    assert capsys.readouterr().out == "rank 1: 0 written, 1 left to other ranks\n"


def test_a_named_result_is_enlarged_or_else_mentioned(photos, capsys):
    both = ["photos/a.png", upscale_file("photos/a.png")]
    assert redone(capsys, *both, "-o", "out/") == ["a.png", "a-x4.png"]
    assert command(*both) == 0
    assert "a-x4.png is a result of another input" in capsys.readouterr().out


@pytest.mark.parametrize("value", [None, 7, [], {}, "\0"])
def test_a_record_with_a_wrong_value_counts_as_none(photos, value, tmp_path):
    upscale_file("photos/a.png", "out/")
    ledger = tmp_path / "out" / ".armcuda-done.jsonl"
    record = json.loads(ledger.read_text())
    ledger.write_text("".join(json.dumps(record | {key: value}) + "\n" for key in record))
    with ledger.open("a") as file:
        file.write(f"{json.dumps(value)}\n{'[' * 100_000}\n")
    assert upscale_file("photos/a.png", "out/").name == "a-2.png"
