"""PyTorch, JAX and CuPy as consumers. Each test is skipped without its library."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from clips import LENGTH, clip, numbers

import gsthw


def test_pytorch_takes_frames_with_no_copy():
    torch = pytest.importorskip("torch")
    frames = gsthw.Video(clip("h264.mp4"), dtype=torch.float16)[torch.tensor([8, 2])]
    tensor = torch.from_dlpack(frames)
    assert (str(tensor.device), tensor.dtype) == (frames.device, torch.float16)
    assert tensor.is_contiguous() and tensor.data_ptr() == torch.from_dlpack(frames).data_ptr()
    assert numbers(255 * tensor.cpu()) == [8, 2]


def test_jax_takes_frames():
    jax = pytest.importorskip("jax")
    assert numbers(jax.numpy.from_dlpack(gsthw.Video(clip("h264.mp4"))[[8, 2]])) == [8, 2]


def test_cupy_takes_frames(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        assert numbers(cupy.from_dlpack(gsthw.Video(clip("h264.mp4"))[[8, 2]]).get()) == [8, 2]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loaders_workers_read_frames(run, tmp_path, start):
    pytest.importorskip("torch")
    (tmp_path / "reading.py").write_text(
        "import torch\ndef read(pair): return torch.from_dlpack(pair[0][pair[1]]).cpu()\n"
    )
    program = f"""
        import sys, gsthw, reading, torch
        pairs = [(gsthw.Video(sys.argv[1]), number) for number in range(4)]
        loader = torch.utils.data.DataLoader(pairs, batch_size=None, collate_fn=reading.read,
            num_workers=2, multiprocessing_context="{start}")
        print(torch.equal(torch.stack(list(loader)), reading.read((pairs[0][0], range(4)))))
    """
    assert run(program, clip("h264.mp4"), cwd=tmp_path) == "True\n"


def test_no_frame_is_torn_under_pytorchs_own_streams_and_memory_is_flat(gpu):
    torch = pytest.importorskip("torch")
    count, size = 10_000, 2
    video = gsthw.Video(clip("long.mp4"))
    expected = torch.from_dlpack(video[:LENGTH]).clone()
    streams = [torch.cuda.Stream() for _ in range(4)]
    torn = [torch.zeros((), dtype=torch.int64, device="cuda") for _ in streams]
    torch.cuda.synchronize()

    def megabytes():
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        return np.array([resident, -torch.cuda.mem_get_info()[0]]) / 2**20

    for number, frames in enumerate(itertools.islice(video.batches(size), count)):
        tensor, own = torch.from_dlpack(frames), number % len(streams)
        with torch.cuda.stream(streams[own]):
            # The tensor is dropped long before this stream reads it.
            torch.cuda._sleep(2_000_000)
            torn[own] += (tensor != expected[number * size % LENGTH :][:size]).any()
        if number % 20 == 0:
            torch.cuda.synchronize()
        if number == count // 4:
            early = megabytes()
    growth = megabytes() - early
    torch.cuda.synchronize()
    print(f"{number + 1} batches; the host's and the GPU's memory grew by {growth} MiB")
    assert (number + 1, sum(torn).item()) == (count, 0)
    assert growth.max() < 32
