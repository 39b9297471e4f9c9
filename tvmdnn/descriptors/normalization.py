"""The kinds that rescale values by statistics of their neighbours."""

import attrs

from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import boolean, checked, choice, float32, instance, integer, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Tensors, Unary, checked_axis, directions
from tvmdnn.errors import InvalidArgument


def _flag() -> bool:
    return checked(boolean, default=False, kw_only=True)  # type: ignore[no-any-return]


@attrs.frozen
class Softmax(Unary):
    """`exp(src) / sum(exp(src))` along `axis` or, with the algorithm `log`, its logarithm.

    A row that is all -inf gives NaN or, with the algorithm `inf_as_zero`, zeros.
    """

    kind = "softmax"

    axis: int = checked(integer, default=-1, kw_only=True)
    algorithm: str = checked(choice, ("accurate", "log", "inf_as_zero"), default="accurate", kw_only=True)

    def _complete(self) -> None:
        super()._complete()
        settle(self, axis=checked_axis(self.axis, self.src))

    def _saved(self) -> Tensors:
        return {"dst": self.dst}


@attrs.frozen
class Normalization(Unary):
    """`scale * (src - mean) / sqrt(variance + epsilon) + shift`, with the biased variance.

    The statistics are inputs with `use_global_stats`, and otherwise outputs of `forward_training`.
    `backward` gives the gradients of scale and shift too; `backward_data` only that of src.
    """

    direction: str = directions("backward_data", "backward")
    epsilon: float = checked(float32, default=1e-5, kw_only=True)
    use_global_stats: bool = _flag()
    use_scale: bool = _flag()
    use_shift: bool = _flag()
    #: The type of scale and shift.
    scale_dtype: str = checked(choice, DATA_TYPES, default="f32", kw_only=True)

    @property
    def channel_axis(self) -> int:
        """The dim along which scale and shift vary."""
        return 1

    def _statistics(self) -> Tensors:
        raise NotImplementedError

    def _complete(self) -> None:
        super()._complete()
        if self.src.rank <= self.channel_axis:
            raise InvalidArgument(f"src must be (N, C, ...), not {self.src.dims}")

    def _tensors(self) -> tuple[Tensors, Tensors]:
        channels = MemoryDesc((self.src.dims[self.channel_axis],), self.scale_dtype)
        scale, shift = (channels if used else None for used in (self.use_scale, self.use_shift))
        if self.is_forward:
            given = self._statistics() if self.use_global_stats else {}
            saved = self._statistics() if self.direction == "forward_training" and not given else {}
            return {"src": self.src, **given, "scale": scale, "shift": shift}, {"dst": self.dst, **saved}
        gradients = {"diff_scale": scale, "diff_shift": shift} if self.direction == "backward" else {}
        inputs = {"src": self.src, "diff_dst": self.dst, **self._statistics(), "scale": scale}
        return inputs, {"diff_src": self.src, **gradients}


@attrs.frozen
class BatchNormalization(Normalization):
    """Statistics for each channel. `fuse_relu` applies relu; `fuse_add_relu` adds `src_1` first.

    In training, either keeps in `workspace` which results were positive.
    """

    kind = "batch_normalization"

    fuse_relu: bool = _flag()
    fuse_add_relu: bool = _flag()

    def _statistics(self) -> Tensors:
        return dict.fromkeys(("mean", "variance"), MemoryDesc(self.src.dims[1:2]))

    def _complete(self) -> None:
        super()._complete()
        if self.fuse_relu and self.fuse_add_relu:
            raise InvalidArgument("fuse_add_relu applies relu already, so fuse_relu must be False")

    def _tensors(self) -> tuple[Tensors, Tensors]:
        inputs, outputs = super()._tensors()
        if self.fuse_add_relu:
            inputs, outputs = (
                ({"src": self.src, "src_1": self.src} | inputs, outputs)
                if self.is_forward
                else (inputs, {"diff_src": self.src, "diff_src_1": self.src} | outputs)
            )
        is_masked = self.fuse_relu or self.fuse_add_relu
        return self._with_workspace(inputs, outputs, "u8") if is_masked else (inputs, outputs)


@attrs.frozen
class LayerNormalization(Normalization):
    """Statistics along the last dim, laid out as `stats`. With `rms` the mean is 0, and is absent."""

    kind = "layer_normalization"

    rms: bool = _flag()
    stats: MemoryDesc = checked(instance, MemoryDesc, default=None, kw_only=True)

    @property
    def channel_axis(self) -> int:
        return self.src.rank - 1

    def _statistics(self) -> Tensors:
        return {"mean": None if self.rms else self.stats, "variance": self.stats}

    def _complete(self) -> None:
        super()._complete()
        self._infer("stats", self.src.dims[:-1] or (1,), "f32")
        if self.stats.dtype != "f32":
            raise InvalidArgument(f"statistics are f32, not {self.stats.dtype}")


@attrs.frozen
class GroupNormalization(Normalization):
    """Statistics `(N, groups)`, each over one group of channels of one sample."""

    kind = "group_normalization"

    groups: int = checked(integer, kw_only=True)

    def _statistics(self) -> Tensors:
        return dict.fromkeys(("mean", "variance"), MemoryDesc((self.src.dims[0], self.groups)))

    def _complete(self) -> None:
        super()._complete()
        if self.groups < 1 or self.src.dims[1] % self.groups:
            raise InvalidArgument(
                f"{self.groups} groups do not divide the {self.src.dims[1]} channels of src"
            )


@attrs.frozen
class Lrn(Unary):
    """`src * (k + alpha / n * sum(src^2)) ^ -beta`, over `size` channels or `size` in each spatial dim.

    The window reaches `(size - 1) // 2` each way. n is its nominal volume, at the borders too.
    """

    kind = "lrn"
    in_place = ()

    algorithm: str = checked(
        choice, ("across_channels", "within_channel"), default="across_channels", kw_only=True
    )
    size: int = checked(integer, default=5, kw_only=True)
    alpha: float = checked(float32, default=1e-4, kw_only=True)
    beta: float = checked(float32, default=0.75, kw_only=True)
    k: float = checked(float32, default=1.0, kw_only=True)

    def _complete(self) -> None:
        super()._complete()
        if not 2 <= self.src.rank <= 5:
            raise InvalidArgument(f"src must be (N, C) and up to 3 spatial dims, not {self.src.dims}")
        if self.size < 0:
            raise InvalidArgument(f"size must not be negative, but is {self.size}")

    @property
    def window_dims(self) -> range:
        return range(1, 2) if self.algorithm == "across_channels" else range(2, self.src.rank)
