"""Times gsthw on the jobs of docs/python.md, and torchcodec beside it if that is installed."""

import argparse
import contextlib
import functools
import importlib.util
import itertools
import os
import random
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np

import gsthw


class Options(TypedDict):
    size: tuple[int, int]
    dtype: Literal["float16"]


SMALL: Options = {"size": (224, 224), "dtype": "float16"}
BATCH, CLIP, STRIDE, SPACED = 16, 16, 4, 32
FIRST_PORT = 24_000

# The size and rate, the grain, the frames, and the encoder's options.
SOURCES = {
    "360p": ("640x360:r=30", 4, 300, "-pix_fmt yuv420p -c:v libx264 -preset fast -b:v 700k"),
    "1080p": (
        "1920x1080:r=30",
        6,
        60,
        "-pix_fmt yuv420p -c:v libx264 -preset veryfast -b:v 6M "
        "-color_primaries bt709 -color_trc bt709 -colorspace bt709",
    ),
    "4K": (
        "3840x2160:r=24",
        6,
        48,
        "-pix_fmt yuv420p10le -c:v libx265 -preset ultrafast -b:v 18M "
        "-x265-params log-level=error:keyint=48:open-gop=0 "
        "-color_primaries bt2020 -color_trc smpte2084 -colorspace bt2020nc",
    ),
}
# How often a source is repeated for a long file, and for one of ten seconds.
LONG = {"360p": 20, "1080p": 100, "4K": 50}
SHORT = {"360p": 1, "1080p": 5, "4K": 5}
# A GPU gets through a long file in less than one window.
ENDLESS = {"360p": 500, "1080p": 500, "4K": 300}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", default=["T1", "T2", "T3", "T4"], help="T1 to T5")
parser.add_argument("--sizes", default="360p,1080p,4K", help="or paths of your own files")
parser.add_argument("--clips", type=Path, default=Path("target/python-clips"))
parser.add_argument("--seconds", type=float, default=2, help="of each of three windows")
parser.add_argument("--streams", type=int, default=128, help="for T5")
parser.add_argument("--packets", type=int, default=7, help="of 188 bytes, in a datagram of T5")
parser.add_argument("--no-peers", action="store_true")
settings = parser.parse_args()


def clip(size: str, repeats: dict[str, int]) -> Path:
    def make(path: Path, *options: str | Path) -> Path:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *options, path], check=True)
        return path

    if size not in SOURCES:
        return Path(size)
    shape, grain, frames, encoder = SOURCES[size]
    pattern = f"-f lavfi -i testsrc2=s={shape} -vf noise=alls={grain}:allf=t -frames:v {frames}"
    once = make(settings.clips / f"{size}.mp4", *pattern.split(), *encoder.split())
    loop = ["-stream_loop", str(repeats[size] - 1)]
    return make(settings.clips / f"{size}x{repeats[size]}.mp4", *loop, "-i", once, "-c", "copy")


def report(name: str, values: Sequence[float], unit: str) -> None:
    spread = f"{min(values):.1f} to {max(values):.1f}"
    print(f"  {name:24} {statistics.median(values):8.1f} ({spread}) {unit}", flush=True)


def rate(name: str, counts: Iterator[int], unit: str) -> None:
    """Times three windows, after one that warms up."""
    rates, cores = [], []
    next(counts)
    for _ in range(4):
        start, cpu, done = time.perf_counter(), time.process_time(), 0
        while (took := time.perf_counter() - start) < settings.seconds:
            done += next(counts)
        rates.append(done / took)
        cores.append((time.process_time() - cpu) / took)
    report(name, rates[1:], f"{unit} a second, on {statistics.median(cores[1:]):.1f} cores")


def latency(name: str, work: Callable[[], object]) -> None:
    times: list[float] = []
    cpu = time.process_time()
    while len(times) < 4 or sum(times[1:]) < 1000 * settings.seconds:
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    cores = 1000 * (time.process_time() - cpu) / sum(times)
    report(name, times[1:], f"ms, and {times[0]:.0f} the first time, on {cores:.1f} cores")


def spaced(length: int) -> list[int]:
    return [(length - 1) * step // (SPACED - 1) for step in range(SPACED)]


def random_clips(length: int, seed: int) -> Iterator[range]:
    rng = random.Random(seed)
    while True:
        start = rng.randrange(length - (CLIP - 1) * STRIDE)
        yield range(start, start + CLIP * STRIDE, STRIDE)


def check(path: Path) -> None:
    """A frame among others must be the one that a plain read gives."""
    video = gsthw.Video(path, **SMALL)
    scattered, plain = np.asarray(video[[37, len(video) - 1, 5]]), np.asarray(video[:40])
    if not np.array_equal(scattered[::2], plain[[37, 5]]) or np.array_equal(plain[5], plain[37]):
        raise SystemExit(f"{path}: wrong frames")


def read_all(path: Path) -> None:
    for _ in gsthw.Video(path, **SMALL).batches(BATCH):
        pass


def ours(job: str, path: Path) -> None:
    video = gsthw.Video(path, **SMALL)
    if job == "T1":
        passes = (gsthw.Video(path, **SMALL).batches(BATCH) for _ in itertools.count())
        rate("gsthw", map(len, itertools.chain.from_iterable(passes)), "frames")
    elif job == "T2":
        latency("gsthw", lambda: gsthw.Video(path)[spaced(len(video))])
    elif job == "T3":
        requests = ((path, indices) for indices in random_clips(len(video), 0))
        with contextlib.closing(gsthw.load(requests, **SMALL)) as loader:
            rate("gsthw", (1 for _ in loader), "clips")
    elif job == "T4":
        latency("gsthw", lambda: gsthw.Video(path)[0])
    else:
        live(path)


def lost_datagrams() -> int:
    """Those for which a socket on this machine had no room."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, counts = (line.split() for line in lines if line.startswith("Udp:"))
    return int(counts[names.index("RcvbufErrors")])


def live(path: Path) -> None:
    """Another process sends the file to every port, as a transport stream over UDP."""
    ports = range(FIRST_PORT, FIRST_PORT + settings.streams)
    clients = ",".join(f"127.0.0.1:{port}" for port in ports)
    muxing = "fdsrc ! qtdemux ! h264parse config-interval=-1 ! mpegtsmux"
    sending = f"{muxing} alignment={settings.packets} ! multiudpsink clients={clients}"
    command = ["gst-launch-1.0", "-q", *sending.split()]
    uris = [f"udp://127.0.0.1:{port}" for port in ports]
    with path.open("rb") as file, subprocess.Popen(command, stdin=file) as sender:
        try:
            options: Options = {"size": (640, 640), "dtype": "float16"}
            with gsthw.watch(uris, batch_size=32, fit="letterbox", **options) as watcher:
                silent = set(range(len(uris)))
                while silent:
                    silent -= set(next(watcher).streams)
                print(f"  all {len(uris)} streams play; they send {30 * len(uris)} frames a second")
                settled = time.monotonic() + settings.seconds
                while time.monotonic() < settled:
                    next(watcher)
                dropped, lost = watcher.dropped, lost_datagrams()
                rate("gsthw", map(len, watcher), "frames")
                dropped, lost = watcher.dropped - dropped, lost_datagrams() - lost
                print(f"  meanwhile {dropped} frames were dropped, and {lost} datagrams lost")
        finally:
            sender.kill()


def torchcodec(job: str, path: Path, device: str) -> None:
    """On a CPU it resizes by itself. It is told to trust the file's index, which is faster."""
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    # PyTorch's idle threads would spin on the decoder's cores.
    torch.set_num_threads(1)

    def decoder(is_small: bool = False, threads: int = 0) -> Any:
        resize = [Resize(SMALL["size"])] if is_small and device == "cpu" else None
        options = {"seek_mode": "approximate", "num_ffmpeg_threads": threads, "transforms": resize}
        return VideoDecoder(path, device=device, **options)

    def read(source: Any, indices: Sequence[int], is_small: bool = False) -> int:
        frames = source.get_frames_at(list(indices)).data
        if is_small:
            frames = frames.half().mul_(1 / 255)
        if is_small and device != "cpu":
            torch.nn.functional.interpolate(frames, SMALL["size"], mode="bilinear")
        if device != "cpu":
            torch.cuda.current_stream().synchronize()
        return len(frames)

    length = len(decoder())
    if job == "T1":
        source, starts = decoder(True), itertools.cycle(range(0, length - BATCH + 1, BATCH))
        rate("torchcodec", (read(source, range(at, at + BATCH), True) for at in starts), "frames")
    elif job == "T2":
        latency("torchcodec", lambda: read(decoder(), spaced(length)))
    elif job == "T3":
        threads = len(os.sched_getaffinity(0)) if device == "cpu" else 8
        done, stop = threading.Semaphore(0), threading.Event()

        def work(seed: int) -> None:
            for indices in itertools.takewhile(
                lambda _: not stop.is_set(), random_clips(length, seed)
            ):
                read(decoder(True, 1), indices, True)
                done.release()

        workers = [threading.Thread(target=work, args=(seed,)) for seed in range(threads)]
        for worker in workers:
            worker.start()
        rate(f"torchcodec, {threads} threads", iter(done.acquire, None), "clips")
        stop.set()
        for worker in workers:
            worker.join()
    elif job == "T4":
        latency("torchcodec", lambda: read(decoder(), [0]))


def main() -> None:
    for job, size in itertools.product(settings.jobs, settings.sizes.split(",")):
        if job == "T5" and size != "1080p":
            continue
        path = clip(size, SHORT if job == "T3" else LONG)
        device = gsthw.Video(path, **SMALL)[0].device
        print(f"{job} {size} on {device}", flush=True)
        if job == "T1" and device != "cpu":
            length = len(gsthw.Video(path))
            latency(f"gsthw, all {length} frames", functools.partial(read_all, path))
            path = clip(size, ENDLESS)
        ours(job, path)
        check(path)
        if not settings.no_peers and importlib.util.find_spec("torchcodec"):
            torchcodec(job, path, device)


if __name__ == "__main__":
    main()
