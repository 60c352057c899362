"""Render the manual's screenshots from compiled workbooks, with LibreOffice.

usage: python docs/render.py                       all screenshots in docs/pictures
       python docs/render.py BOOK SHEET OUTPUT     one sheet of any workbook

Needs LibreOffice and pdftoppm (Debian: libreoffice-calc, poppler-utils, fonts-crosextra-carlito).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

import cellnet

DOCS = Path(__file__).parent
SCREENSHOTS = {
    "front": ("digits", "Network"),
    "weights": ("digits", "Weights 1"),
    "why": ("digits", "Why"),
    "circle": ("circle", "Network"),
    "training": ("marks", "Training"),
    "maps": ("lenet", "Maps"),
    "form": ("penguins", "Form"),
    "score": ("penguins", "Score"),
    "check": ("penguins", "Check"),
}
RECORDS = [
    ["Torgersen", 39.1, 18.7, 181, 3750, "male", "Adelie"],
    ["Biscoe", 46.1, 13.2, 211, 4500, None, "Gentoo"],
    ["Dream", 46.5, 17.9, 192, 35000, "female", "Chinstrap"],
    ["dream", 50.0, 19.5, 196, 3900, "male", "Chinstrap"],
    ["Biscoe", 50.0, "16,3 mm", 230, 5700, "male", "Gentoo"],
]
SINGLE_PAGE_PDF_FILTER = 'pdf:calc_pdf_Export:{"SinglePageSheets":{"type":"boolean","value":"true"}}'
MARGIN = 16
CHECK_SUMMARY_SIZE = (1255, 320)  # in pixels, without the test records


def render_sheet(book: Path, sheet: str, output_path: Path) -> None:
    """Save a PNG of `sheet`, cropped to its content."""
    page = str(1 + [entry.name for entry in cellnet.load(book).document.sheets].index(sheet))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
        for command in (
            ["soffice", profile, "--headless", "--convert-to", SINGLE_PAGE_PDF_FILTER, str(book.resolve())],
            ["pdftoppm", "-png", "-r", "110", "-f", page, "-l", page, "-singlefile", f"{book.stem}.pdf", "page"],
        ):
            subprocess.run(command, cwd=directory, check=True, capture_output=True)
        image = Image.open(directory / "page.png").convert("RGB")
    if sheet == "Check":
        image = image.crop((0, 0, *CHECK_SUMMARY_SIZE))
    content = ImageOps.expand(image.crop(ImageOps.invert(image).getbbox()), MARGIN, "white")
    content.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(output_path, optimize=True)


def render_screenshots() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for name, (example, sheet) in SCREENSHOTS.items():
            source, book = DOCS.parent / f"examples/{example}.cellnet", Path(directory) / f"{name}.xlsx"
            cellnet.compile(source, book, rows=len(RECORDS) + 2 if sheet == "Score" else None)
            if sheet == "Score":
                workbook = cellnet.load(book)
                workbook.set(f"Score!A8:G{7 + len(RECORDS)}", RECORDS)
                workbook.save(book)
            if sheet == "Check":
                workbook = cellnet.load(book)
                workbook.set("'Layer 1'!D7", 1)
                workbook.save(book)
            render_sheet(book, sheet, DOCS / f"pictures/{name}.png")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            render_screenshots()
        case [book, sheet, output_path]:
            render_sheet(Path(book), sheet, Path(output_path))
        case _:
            sys.exit(__doc__)
