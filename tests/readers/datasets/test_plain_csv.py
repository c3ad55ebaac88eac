"""A plain CSV file is read all at once, which must change nothing."""

from contextlib import ExitStack

import numpy as np
import pytest

from bagmill.readers.datasets import table_files


@pytest.mark.parametrize(
    "text",
    [
        "t,q,say\n0,1.5,a\n1,-2e3,b\n",
        "A title\r\n\r\nt;q;say\r\n0;1,5;a\r\n\r\n1;-2e3;b",
        't,"q",say\r0, 1.5, a\r1,-2e3 ,b\r',
        "t,q,say\n0,1.5,a\n , ,\n1,-2e3,b\n",
        "t,q,say\n0,1.5,a,\n1,-2e3,b,,\n",
        't,q,say\n0,"1.5",a\n1,-2e3,"b"\n',
    ],
)
def test_each_way_of_saving_a_table_gives_its_values(tmp_path, text):
    (path := tmp_path / "data.csv").write_bytes(text.encode())
    columns = table_files.read_table(path, ExitStack()).topics
    found = {name: column.values.tolist() for name, column in columns.items()}
    assert found == {"t": [0, 1], "q": [1.5, -2000], "say": ["a", "b"]}
    assert columns["t"].values.dtype == np.float64
