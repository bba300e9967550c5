import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias, TypedDict, final

from typing_extensions import CapsuleType, Self, Unpack

__all__ = [
    "Frames",
    "Loader",
    "Video",
    "VideoError",
    "Watcher",
    "__version__",
    "load",
    "release",
    "watch",
]
__version__: str

_Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray
_Indices: TypeAlias = SupportsIndex | slice | Iterable[SupportsIndex]

class _Options(TypedDict, total=False):
    size: tuple[int, int] | None
    """Height and width. By default, the first picture's own."""
    fit: Literal["stretch", "letterbox", "crop"]
    dtype: Literal["uint8", "float16", "float32"]
    """Floats go from 0 to 1, before `mean` and `std`."""
    mean: float | Iterable[float] | None
    std: float | Iterable[float] | None
    layout: Literal["nchw", "nhwc"]
    device: str | None
    """ "cuda", "cuda:N" or "cpu". By default, the first GPU if there is one."""

class VideoError(OSError):
    """A file or a stream cannot be read. The message names it and the cause."""

@final
class Frames:
    """Finished RGB frames in one contiguous tensor, for `from_dlpack` or `numpy.asarray`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def times(self) -> list[float]:
        """When each frame is shown, in seconds."""

    @property
    def streams(self) -> list[int]:
        """From `watch`: the position of each frame's stream in `uris`."""

    @property
    def picture_sizes(self) -> list[tuple[int, int]]:
        """The height and width of each frame's upright picture, before it was resized."""

    def to_picture(
        self, frame: int, box: Iterable[SupportsFloat]
    ) -> tuple[float, float, float, float]:
        """Maps left, top, right and bottom from one frame's pixels to those of its picture."""

    def __len__(self) -> int: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> CapsuleType: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any: ...

@final
class Video:
    """A video that indexes like a list. Index `i` is the i-th frame of a full decode."""

    def __new__(cls, source: _Source, **options: Unpack[_Options]) -> Self: ...
    @property
    def fps(self) -> float:
        """The average number of frames a second."""

    @property
    def duration(self) -> float:
        """In seconds."""

    @property
    def picture_size(self) -> tuple[int, int]:
        """The height and width of the first picture, upright."""

    @property
    def times(self) -> list[float]:
        """When each frame is shown, in seconds from the first."""

    def at(self, seconds: SupportsFloat | Iterable[SupportsFloat]) -> Frames:
        """The frames that are showing at these times."""

    def batches(self, size: int) -> Iterator[Frames]:
        """All frames, in order. The last batch has what is left."""

    def __len__(self) -> int: ...
    def __getitem__(self, key: _Indices, /) -> Frames: ...
    def __iter__(self) -> Iterator[Frames]: ...
    def __getnewargs_ex__(self) -> tuple[tuple[_Source], _Options]: ...

@final
class Loader:
    """The iterator of `load`. After an exception it goes on with the next request."""

    def close(self) -> None:
        """Drops the requests that have not been given yet."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> Frames: ...

@final
class Watcher:
    """The iterator of `watch`."""

    @property
    def dropped(self) -> int:
        """The frames so far that could not be decoded or taken in time."""

    def close(self) -> None:
        """Disconnects from every stream."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> Frames: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, trace: object, /) -> None: ...

def load(
    requests: Iterable[tuple[_Source | Video, _Indices]],
    *,
    read_ahead: int | None = None,
    **options: Unpack[_Options],
) -> Loader:
    """Reads many videos at once, and gives one tensor for each request, in their order."""

def watch(
    uris: Iterable[str | os.PathLike[str]],
    *,
    batch_size: int | None = None,
    timeout: float = 0.04,
    reconnect_after: float = 10.0,
    **options: Unpack[_Options],
) -> Watcher:
    """Batches the frames of live streams as they come, and reconnects to those that drop."""

def release() -> None:
    """Lets go of the devices and their memory. The next use opens them again."""
