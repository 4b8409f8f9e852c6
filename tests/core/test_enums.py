"""The enums are those of the standard library, and admit a newer driver's values."""

import enum
import pickle

import pytest

import cu

ENUMS = {
    each
    for each in vars(cu).values()
    if isinstance(each, enum.EnumType) and each.__members__
}


def test_a_flag_in_the_sign_bit_combines_with_others():
    flags = cu.CoredumpGenerationFlags
    assert flags.LOG_ONLY | flags.SKIP_ABORT == 1 << 31 | 1 << 4


def test_enums_pickle_and_stay_as_they_are():
    assert len(ENUMS) > 100
    for cls in ENUMS:
        name, member = next(iter(cls.__members__.items()))
        assert isinstance(member, enum.IntEnum | enum.IntFlag)
        assert pickle.loads(pickle.dumps(member)) is member
        with pytest.raises(AttributeError):
            setattr(cls, name, 1)
    with pytest.raises(TypeError, match="cannot extend"):

        class More(cu.Result):
            NEW = 12345
