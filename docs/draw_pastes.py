"""Draw the README's picture from a copy.

smallobj oversample hardhat --train-split scarce --classes helmet,head --seed 1 --out copy
python docs/draw_pastes.py copy docs/pastes.jpg
"""

import sys
from pathlib import Path

from smallobj.augment.manifest import read_manifest
from smallobj.report.contact_sheet import contact_sheet

copy, target = map(Path, sys.argv[1:])
shrunk = [paste for paste in read_manifest(copy) if paste["kind"] == "shrunk"]
sheet = contact_sheet(copy, shrunk, ["helmet", "head"], rows=1)
sheet.save(target, quality=85, subsampling=0)
