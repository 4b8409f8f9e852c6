"""The NumPy names that the package uses. NumPy takes longer to import than all of `cu`.

NumPy is imported when code, or `typing.get_type_hints`, first looks one of them up.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ForwardRef, TypeAlias

from .deferred import import_on_first_use

if TYPE_CHECKING:
    import numpy
    from numpy import __version__ as __version__
    from numpy import asanyarray as asanyarray
    from numpy import asarray as asarray
    from numpy import dtype as dtype
    from numpy import frombuffer as frombuffer
    from numpy import generic as generic
    from numpy import lib as lib
    from numpy import ndarray as ndarray
    from numpy import ndim as ndim
    from numpy import sctypeDict as sctypeDict
    from numpy.typing import ArrayLike as ArrayLike
    from numpy.typing import DTypeLike as DTypeLike
    from numpy.typing import NDArray as NDArray

    AnyScalar: TypeAlias = numpy.generic
    AnyInteger: TypeAlias = numpy.integer[Any]
    AnyFloat: TypeAlias = numpy.floating[Any]
    IntegerArray: TypeAlias = NDArray[AnyInteger]
    FloatArray: TypeAlias = NDArray[AnyFloat]
else:
    _NAMES = """__version__ asanyarray asarray dtype frombuffer generic lib ndarray
    ndim sctypeDict"""
    import_on_first_use(
        globals(),
        dict.fromkeys(_NAMES.split(), "numpy")
        | dict.fromkeys(["ArrayLike", "DTypeLike", "NDArray"], "numpy.typing"),
    )
    # These go into aliases such as `cu.Int`, which are evaluated at import.
    # Each names NumPy in full, since Python 3.14 may evaluate it in any module.
    AnyScalar = ForwardRef("__import__('numpy').generic")
    AnyInteger = ForwardRef("__import__('numpy').integer")
    AnyFloat = ForwardRef("__import__('numpy').floating")
    IntegerArray = FloatArray = ForwardRef("__import__('numpy').ndarray")
