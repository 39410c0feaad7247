"""Each format written and read by a library that maxent does not use for it, where there is one."""

import csv
import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import xlwt
from openpyxl.utils.escape import unescape

GRIDS = ("csv", "tsv", "xlsx", "xls", "ods")
INPUTS = (*GRIDS, "parquet", "sav", "dta")
OUTPUTS = ("csv", "tsv", "xlsx", "parquet", "sav", "dta")


def save(name, rows):
    """The first row is the header, unless the format is a grid, which takes any rows."""
    kind = Path(name).suffix[1:]
    if kind in ("csv", "tsv"):
        with open(name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="," if kind == "csv" else "\t").writerows(rows)
    elif kind == "xlsx":
        save_workbook(name, data=rows)
    elif kind == "xls":
        book = xlwt.Workbook()
        page, day = book.add_sheet("data"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
        for at, row in enumerate(rows):
            for column, value in enumerate(row):
                page.write(at, column, value, *[day] * isinstance(value, datetime.date))
        book.save(name)
    elif kind == "ods":
        _save_ods(name, rows)
    elif kind == "parquet":
        pq.write_table(pa.table(list(map(list, zip(*rows[1:], strict=True))), rows[0]), name)
    else:
        write = {
            "sav": pyreadstat.write_sav,
            "dta": pyreadstat.write_dta,
            "xpt": pyreadstat.write_xport,
        }
        write[kind](pd.DataFrame(rows[1:], columns=rows[0]), str(name))
    return name


def save_workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        page.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            page.append(row)
        for cell in (
            cell for row in page.iter_rows() for cell in row if isinstance(cell.value, str)
        ):
            cell.data_type = "s"
    book.active = len(sheets) - 1
    book.save(name)


def _save_ods(name, rows):
    from odf import opendocument, table, teletype, text

    book, page = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    for row in rows:
        page.addElement(line := table.TableRow())
        for value in row or [None]:
            cell = table.TableCell()
            if isinstance(value, str):
                cell = table.TableCell(valuetype="string")
                for part in value.split("\n"):
                    cell.addElement(paragraph := text.P())
                    teletype.addTextToElement(paragraph, part)
            elif isinstance(value, datetime.date):
                cell = table.TableCell(valuetype="date", datevalue=value.isoformat())
            elif value is not None:
                cell = table.TableCell(valuetype="float", value=repr(value))
            line.addElement(cell)
    book.spreadsheet.addElement(page)
    book.save(str(name))


def load(name):
    """By column."""
    kind = Path(name).suffix[1:]
    if kind == "parquet":
        pd.read_parquet(name)
        return pq.read_table(name).to_pydict()
    if kind in ("sav", "dta"):
        return getattr(pyreadstat, f"read_{kind}")(str(name), output_format="dict")[0]
    if kind == "xlsx":
        cells = list(openpyxl.load_workbook(name).active.iter_rows())
        assert not any(cell.data_type == "f" for row in cells for cell in row)
        rows = [
            [unescape(c.value) if isinstance(c.value, str) else c.value for c in row]
            for row in cells
        ]
    else:
        with open(name, encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file, delimiter="," if kind == "csv" else "\t"))
    return {column[0]: list(column[1:]) for column in zip(*rows, strict=True)}
