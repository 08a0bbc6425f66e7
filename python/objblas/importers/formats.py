"""The formats that can be imported. Each is recognised by its content, in this order."""

import os

from ..model.documents import read_document
from . import nsight, plain
from .profile import Format, Profile

FORMATS = (
    Format("a table with the columns name, flops, bytes, seconds", plain.read),
    Format("Nsight Compute's CSV", nsight.read),
)


def read_profile(path: str | os.PathLike[str]) -> Profile:
    text = read_document(path)
    for known in FORMATS:
        profile = known.read(text, path)
        if profile and not profile.drafts:
            raise ValueError(f"{path} has a header but no rows")
        if profile:
            return profile
    kinds = ", nor of ".join(known.description for known in FORMATS)
    raise ValueError(f"{path}: found no header of {kinds}")
