"""Writes trial.xlsx, trial.xls and trial.ods with LibreOffice, and plain.xlsb with pyxlsbwriter."""

import subprocess
import tempfile
from datetime import date
from pathlib import Path

import openpyxl
from pyxlsbwriter import XlsbWriter

book = openpyxl.Workbook()
sheet = book.active
sheet.append(["Baking trials"])
sheet.append([])
sheet.append(["oven", "shift", "loss pct", "ratio", "day"])
for row, (oven, hours, loss) in enumerate([(180, 7.5, 0.07), (None, 24, 0.125), (220, 25.5, 0.01234), (None, 60, 1)]):
    sheet.append([oven, hours / 24, loss, f"=6/{row}", date(1970, 1, row + 2)])
    sheet.cell(row + 4, 2).number_format, sheet.cell(row + 4, 3).number_format = "h:mm", "0.0%"
sheet.merge_cells("A4:A5")
sheet.merge_cells("A6:A7")
sheet.row_dimensions[6].hidden = True
with tempfile.TemporaryDirectory() as folder:
    book.save(draft := Path(folder, "trial.xlsx"))
    for kind in ("xlsx", "xls", "ods"):
        subprocess.run(
            ["soffice", "--headless", "--convert-to", kind, "--outdir", Path(__file__).parent, draft], check=True
        )

with XlsbWriter(str(Path(__file__).with_name("plain.xlsb"))) as writer:
    writer.add_sheet("data")
    writer.write_sheet([["x", "site"], [1.5, "north"], [4, "south"]])
