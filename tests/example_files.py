"""Small files in each format that beatnull parses itself, all of the same three samples."""

import struct

import numpy as np
import pandas as pd

VALUES = [[1.5, 4.0], [2.5, np.nan], [3.5, 6.25]]
TEXT_FILES = {
    "csv": "sample,g1,g2\nGSM1,1.5,4\nGSM2,2.5,NA\nGSM3,3.5,6.25\n",
    "gct": "#1.2\n2\t3\nNAME\tDescription\tGSM1\tGSM2\tGSM3\n"
    "g1\tna\t1.5\t2.5\t3.5\ng2\tna\t4\t\t6.25\n",
    "gct 1.3": (
        "#1.3\n2\t3\t1\t1\nid\tlength\tGSM1\tGSM2\tGSM3\ndose\tna\t1\t2\t3\n"
        "g1\t70\t1.5\t2.5\t3.5\ng2\t80\t4\tNaN\t6.25\n"
    ),
    "series matrix": (
        '!Series_title\t"A study"\n!Sample_title\t"a"\t"b"\t"c"\n'
        '!Sample_characteristics_ch1\t"age: 3"\t"state: ill"\t"age: 5"\n'
        '!Sample_characteristics_ch1\t"state: well"\t""\t"state: ill"\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n'
        '"g1"\t1.5\t2.5\t3.5\n"g2"\t4\tnull\t6.25\n!series_matrix_table_end\n'
    ),
    "gds": (
        "^DATABASE = Geo\n^SUBSET = GDS1_1\n!subset_description = well\n!subset_sample_id = GSM1\n"
        "!subset_type = state\n^SUBSET = GDS1_2\n!subset_description = ill\n"
        "!subset_sample_id = GSM2,GSM3\n!subset_type = state\n#GSM1 = Value for GSM1\n"
        "!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM1\tGSM2\tGSM3\tGene ID\n"
        "g1\tTP53\t1.5\t2.5\t3.5\t7157\ng2\tMYC\t4\tnull\t6.25\t4609\n!dataset_table_end\n"
    ),
    "arff": (
        "% a comment\n@RELATION x\n@attribute 'g1' numeric\n@attribute g2 REAL\n"
        "@attribute state {well,'very ill'}\n@data\n1.5,4,well\n2.5,?,'very ill'\n3.5,6.25,well\n"
    ),
    "cls": "3 2 1\n# well ill\n0 1 1\n",
    "long": "cell line,drug,IC50 (uM)\n"
    + "".join(f"s{s},d{d},>{s + d + 1}\n" for s in range(3) for d in range(2)),
}

SIDE = 8
INTENSITIES = np.random.default_rng(0).integers(50, 5000, SIDE * SIDE).astype(float)
# Per probe set: the atom, x, y, probe base and target base of each cell.
_CELLS = [
    [(x, x, 2 * unit + row, "TA"[row], "A") for x in range(SIDE) for row in (0, 1)]
    for unit in range(4)
]


def _pack_string(order, text, encoding="ascii"):
    return struct.pack(f"{order}i", len(text)) + text.encode(encoding)


def _build_command_console():
    def pack_wide_string(text):
        return _pack_string(">", text, "utf-16-be")

    columns = (
        pack_wide_string("Intensity")
        + struct.pack(">iI", 0, 1)
        + pack_wide_string("Intensity")
        + struct.pack(">BiI", 6, 4, SIDE**2)
    )
    first_value = 10 + 8 + 8 + len(columns)
    return (
        struct.pack(">BBiIIIII", 59, 1, 1, 10, 0, 18, first_value, 0)
        + columns
        + INTENSITIES.astype(">f4").tobytes()
    )


def _build_binary_layout():
    units = [
        struct.pack("<HBiiiiB", 1, 1, SIDE, 1, len(cells), number, 2)
        + struct.pack("<iiBBii64s", SIDE, len(cells), 2, 1, 0, 0, b"set%d_at" % number)
        + b"".join(
            struct.pack("<iHHicc", a, x, y, a, p.encode(), t.encode()) for a, x, y, p, t in cells
        )
        for number, cells in enumerate(_CELLS)
    ]
    header = struct.pack("<iiHHiii", 67, 1, SIDE, SIDE, 4, 0, 0) + bytes(64 * 4)
    starts = [len(header) + 16 + number * len(units[0]) for number in range(4)]
    return header + struct.pack("<4i", *starts) + b"".join(units)


SCANS = {
    "text": (
        f"[CEL]\nVersion=3\n[HEADER]\nCols={SIDE}\nDatHeader= \x14 Tiny.1sq \x14\n[INTENSITY]\n"
        f"NumberCells={SIDE**2}\nCellHeader=X\tY\tMEAN\tSTDV\tNPIXELS\n"
        + "".join(
            f"{i % SIDE}\t{i // SIDE}\t{value}\t1\t9\n" for i, value in enumerate(INTENSITIES)
        )
        + "[MASKS]\n"
    ).encode(),
    "binary": struct.pack("<5i", 64, 4, SIDE, SIDE, SIDE**2)
    + b"".join(_pack_string("<", value) for value in (" Tiny.1sq ", "Percentile", ""))
    + struct.pack("<iIIi", 2, 0, 0, 0)
    + b"".join(struct.pack("<ffh", value, 1, 9) for value in INTENSITIES),
    "command console": _build_command_console(),
}
LAYOUTS = {
    "text": (
        f"[CDF]\nVersion=GC3.0\n[Chip]\nName=Tiny\nRows={SIDE}\nCols={SIDE}\nNumberOfUnits=4\n"
        + "".join(
            f"[Unit{number}_Block1]\nName=set{number}_at\nNumCells={len(cells)}\n"
            + "".join(
                f"Cell1={x}\t{y}\tN\tc\tq\t0\t13\tA\t{p}\t{t}\t{a}\t0\n" for a, x, y, p, t in cells
            )
            for number, cells in enumerate(_CELLS)
        )
    ).encode(),
    "binary": _build_binary_layout(),
}


def get_responses(dataset):
    """Return the values of continuous or categorical outcomes by sample."""
    values = {name: outcome.values for name, outcome in dataset.outcomes.items()}
    return pd.DataFrame(values, dataset.samples.index)
