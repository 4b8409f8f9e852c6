"""The methods of `Ctx` that make a filled `Buffer`, or a pinned array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import cu
from cu._core import np
from cu._core.arguments.marks import Marked
from cu._core.driver.capture_mode import relaxed
from cu._core.order.stream_choice import StreamLike
from cu._launch.parameters.struct_lists import as_records, is_struct_list
from cu._memory.copies.host_arrays import view_of
from cu._memory.copies.nested import assembled
from cu._memory.copies.strided import is_worth_converting
from cu._memory.copies.transfers import SOURCE, finish_host_work
from cu._memory.layouts import Shape, layout_of


class Ctx(cu.Ctx):
    def zeros(
        self,
        shape: Shape,
        dtype: np.DTypeLike,
        *,
        stream: StreamLike | None = None,
        managed: bool = False,
        shareable: bool = False,
    ) -> cu.Buffer:
        """`empty`, then `Buffer.zero`."""
        buffer = self.empty(
            shape, dtype, stream=stream, managed=managed, shareable=shareable
        )
        buffer.zero(stream=stream)
        return buffer

    def to_device(
        self,
        array: np.ArrayLike | Marked | Sequence[cu.KernelStruct],
        dtype: np.DTypeLike | None = None,
        *,
        stream: StreamLike | None = None,
        managed: bool = False,
        shareable: bool = False,
    ) -> cu.Buffer:
        """A `Buffer` with a copy of the host `array`, in C order whatever its own.

        It may be a CPU tensor, or anything else that has DLPack or that NumPy takes. A
        list of a launcher module's structs becomes records, which keep what they point to.
        """
        if is_struct_list(array):
            records, needs = as_records(array, dtype)
            buffer = self.to_device(
                records, stream=stream, managed=managed, shareable=shareable
            )
            if needs:
                buffer._resource.keep("records", needs)
            return buffer
        marks = 0
        if isinstance(array, Marked):
            marks, array = array.marks, cast("np.ArrayLike", array.array)
        host = array if type(array) is np.ndarray else view_of(array, "array")
        if host is None or host.dtype.hasobject:
            host, dtype = assembled(array, dtype, SOURCE.marked(marks)), None
        wanted = host.dtype if dtype is None else np.dtype(dtype)
        is_ready = host.flags.c_contiguous and wanted == host.dtype
        if not (is_ready or is_worth_converting(host, wanted)):
            # NumPy is about to read it.
            finish_host_work(host, SOURCE.marked(marks) if marks else SOURCE)
            host = np.asarray(host, dtype, order="C")
            wanted, is_ready = host.dtype, True
        buffer = self.empty(
            host.shape, wanted, stream=stream, managed=managed, shareable=shareable
        )
        if is_ready:
            buffer.copy_from(Marked(host, marks) if marks else host, stream=stream)
        else:
            buffer._convert_from(host, SOURCE.marked(marks), stream)
        return buffer

    def pinned(self, shape: Shape, dtype: np.DTypeLike) -> np.NDArray[Any]:
        """An uninitialized NumPy array in page-locked memory, which copies fastest."""
        layout = layout_of(shape, dtype)
        with self._context(), relaxed():
            memory = cu.mem_host_alloc(
                max(layout.nbytes, 1), cu.HostAllocFlags.PORTABLE
            )
        return memory[: layout.nbytes].numpy(layout.dtype, layout.shape)
