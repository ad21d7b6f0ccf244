"""Draw the README's picture from a copy.

smallobj oversample hardhat --strategy 3 --train-split scarce --classes helmet --out copy
python docs/draw_pastes.py copy docs/pastes.jpg
"""

import json
import sys
from pathlib import Path

from PIL import Image, ImageDraw

from smallobj.report.sheets import paste_sheet

copy, target = map(Path, sys.argv[1:])
pastes = [json.loads(line) for line in (copy / "pastes.jsonl").read_text().splitlines()]
strip = paste_sheet(copy, pastes, rows=1)
side = (strip.width - 16) // 3
picture = Image.new("RGB", (strip.width, side + 4 + strip.height), strip.getpixel((0, 0)))
for number, file in enumerate(list(dict.fromkeys(paste["file"] for paste in pastes))[:3]):
    scene = Image.open(copy / file)
    for x0, y0, x1, y1 in (paste["box"] for paste in pastes if paste["file"] == file):
        ImageDraw.Draw(scene).rectangle((x0 - 2, y0 - 2, x1 + 1, y1 + 1), outline="cyan", width=2)
    picture.paste(scene.resize((side, side)), (4 + number * (side + 4), 4))
picture.paste(strip, (0, side + 4))
picture.save(target, quality=85, subsampling=0)
