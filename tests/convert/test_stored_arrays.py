"""The reader of stored arrays gives what numpy wrote, or says that the file is damaged."""

from zipfile import BadZipFile

import numpy as np
import pytest

from bagmill.convert.stored_arrays import read_arrays

ARRAYS = {
    "rows": np.arange(6, dtype=">i2").reshape(2, 3),
    "by column": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "none": np.zeros((0, 4), np.float32),
    "one": np.array(True),
    "texts": np.array(["grasp", "öffnen"]),
    "places": np.array([(1, 2.5)], [("offset", "i8"), ("share", "f4")]),
}


def test_arrays_of_any_form_come_back_by_their_prefix(tmp_path):
    np.savez(tmp_path / "a.npz", **{f"{piece}/{name}": array for name, array in ARRAYS.items() for piece in (1, 10)})
    arrays = read_arrays(str(tmp_path / "a.npz"), "1/")
    assert list(arrays) == list(ARRAYS)
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.writeable


def test_a_changed_byte_is_noticed(tmp_path):
    np.savez(path := tmp_path / "a.npz", numbers=np.frombuffer(b"sound", np.uint8))
    path.write_bytes(path.read_bytes().replace(b"sound", b"sOund"))
    with pytest.raises(BadZipFile, match="numbers"):
        read_arrays(str(path), "numbers")
