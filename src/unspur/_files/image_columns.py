"""Columns that come from the image files, where a table has none of that name: DICOM tags, size and brightness."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._data.images import full_scale
from .._data.names import names_personal_data
from .._errors import UnspurError, counted, listing, no_such_column, warn
from .._io import dicom_tags
from .._io.dicom import is_dicom
from .._io.images import ENCODER_IMAGE_SIZE, LONGEST_SIDE, read_each, read_images, upright_size
from .._tables import find_column
from .._tables.names import name_key
from .messages import note_guess
from .roles import Roles, absent_columns, has_column

MEASURES = ("width", "height", "brightness")
PROPOSED = (*dicom_tags.USUAL_TAGS, *MEASURES)  # the candidates of `unspur scan`
_THUMBNAIL = 16, 16
_FILES_TO_SAMPLE = 20
_PATIENT, _BURNED_IN = "PatientID", "BurnedInAnnotation"


class ImageColumns:
    """The columns that some image files can give. Each pass over the files is made only if a column needs it."""

    def __init__(self, paths: pd.Series) -> None:
        self._paths = paths.tolist()
        self._thumbnails: np.ndarray | None = None
        self.has_dicom = any(map(is_dicom, self._paths))

    def source_of(self, word: str) -> str | None:
        """The measure or the tag's keyword that a word means."""
        key = name_key(word)
        return key if key in MEASURES else dicom_tags.tag_named(key) if self.has_dicom else None

    def names_patients(self, column: pd.Series) -> bool:
        """Whether a table's column, under whatever name, repeats the patients' names or numbers from the files."""
        return self.has_dicom and are_named_for_patients(column.map(str), pd.Series(self._paths))

    def are_large(self) -> bool:
        """Whether a network that is trained from scratch would see the images shrunk."""
        sample = self._paths[:: max(1, len(self._paths) // _FILES_TO_SAMPLE)]
        return bool(
            np.median(read_each(upright_size, sample, "Measuring images"), axis=0).max() > LONGEST_SIDE
        )

    def size_for_concepts(self) -> tuple[int, int] | None:
        """The size at which the suggested fit reads them, so that it sorts them alike and finds them in the cache."""
        return (ENCODER_IMAGE_SIZE, ENCODER_IMAGE_SIZE) if self.are_large() else None

    def thumbnails(self) -> np.ndarray:
        """One row of pixels for each image, scaled so that white is 1."""
        if self._thumbnails is None:
            pixels = read_images(self._paths, size=_THUMBNAIL)[0]
            self._thumbnails = pixels.reshape(len(pixels), -1) / np.float32(full_scale(pixels.dtype))
        return self._thumbnails

    def read(self, sources: Collection[str]) -> dict[str, pd.Series]:
        """The values of these measures and tags, with one row for each file."""
        found: dict[str, pd.Series] = {}
        if keywords := [source for source in sources if source not in MEASURES]:
            found |= dict(dicom_tags.read_tags(self._paths, keywords))
        if "width" in sources or "height" in sources:
            sizes = read_each(upright_size, self._paths, "Measuring images")
            found |= dict(pd.DataFrame(sizes, columns=["height", "width"]))
        if "brightness" in sources:
            found["brightness"] = pd.Series(self.thumbnails().mean(axis=1, dtype=float))
        return found

    def added_to(self, table: pd.DataFrame, roles: Roles, optional: Sequence[str]) -> pd.DataFrame:
        """The table with the columns that the roles need, named as the user typed them.

        An `optional` column is added too, if some file has a value for it and it is not the group or dropped.
        """
        already_used = {self.source_of(word) for word in [*roles.drop, *filter(None, [roles.group])]}
        optional = [word for word in optional if self.source_of(word) not in already_used]
        if roles.is_nuisance_optional:
            optional, roles = [*roles.nuisance, *optional], replace(roles, nuisance=[])
        self._refuse_identifiers(table, [*roles.nuisance, *filter(None, [roles.across])])
        needed, columns = absent_columns(roles.set_aside, table.columns), {}
        for word in needed:
            if self.source_of(word) is None:
                raise self._no_such_column(word, table, roles)
        words = absent_columns([*optional, *needed], table.columns)
        sources = {word: source for word in words if (source := self.source_of(word))}
        found = self.read([*sources.values(), *([_PATIENT, _BURNED_IN] if self.has_dicom else [])])
        for word, source in sources.items():
            if found[source].notna().any():
                columns[word] = found[source].set_axis(table.index)
            elif word in needed:
                raise UnspurError(
                    f"None of the files has a value for the DICOM tag {source}; anonymising may have removed it, "
                    "and a description that names its patient is not read. Name another, or give a table with "
                    "that column."
                )
        if taken := [word for word in needed if word in columns]:
            origins = (f"{word!r} from {_origin(sources[word])}" for word in taken)
            note_guess(f"Took {listing(origins)}; a table's column of that name overrules that.")
        if self.has_dicom:
            _warn_of_patients(found, bool(roles.group) or _PATIENT in map(self.source_of, optional))
        return table.assign(**columns)

    def _refuse_identifiers(self, table: pd.DataFrame, words: list[str]) -> None:
        """Stop if a nuisance or a site column identifies patients, since model files and reports list their levels."""
        for word in words if self.has_dicom else ():
            source = self.source_of(word)
            if not has_column(table.columns, word):
                is_refused = source not in (None, *MEASURES) and dicom_tags.is_identifying(str(source))
            else:
                is_refused = names_personal_data(find_column(word, table.columns))
            if is_refused:
                raise UnspurError(
                    f"{word!r} can identify a patient, and its values would be written into the model or the "
                    "report. It can only be the --group. As the shortcut, name a tag such as Manufacturer."
                )

    def _no_such_column(self, word: str, table: pd.DataFrame, roles: Roles) -> UnspurError:
        tags = [*dicom_tags.SHORT_WORDS, *dicom_tags.USUAL_TAGS, _PATIENT]
        role = (
            "nuisance" if word in roles.nuisance else "group" if word == roles.group else "column to hold out"
        )
        offered = (*PROPOSED, _PATIENT) if self.has_dicom else MEASURES
        error = no_such_column(word, [*table.columns, *offered], role)
        if name_key(word) in map(name_key, tags):
            return UnspurError(f"{error} It could be a DICOM tag, but none of the files is DICOM.")
        return error


def _origin(source: str) -> str:
    return "the images" if source in MEASURES else f"the DICOM tag {source}"


def _warn_of_patients(tags: dict[str, pd.Series], is_grouped: bool) -> None:
    n_patients, n_images = tags[_PATIENT].nunique(), tags[_PATIENT].count()
    if not is_grouped and 1 < n_patients < n_images:
        warn(
            f"{n_images:,} images are of {n_patients:,} patients. Scores and intervals are too good if they "
            f"count as separate: add --group {_PATIENT}."
        )
    if n_marked := int((tags[_BURNED_IN] == "YES").sum()):
        warn(
            f"The tag {_BURNED_IN} says that the pixels show who the patient is, in {counted(n_marked, 'file')}. "
            "A report shows example images, so look at it before you share it."
        )


def are_named_for_patients(names: pd.Series, paths: pd.Series) -> bool:
    """Whether most of these names contain the patient's name or ID from the DICOM file at the same row.

    Scanners export one such folder for each patient. Only a sample of the files is opened.
    """
    step = max(1, len(paths) // _FILES_TO_SAMPLE)
    pairs = [
        (name, path)
        for name, path in zip(names.iloc[::step], paths.iloc[::step], strict=True)
        if isinstance(name, str) and is_dicom(path)
    ]
    return bool(pairs) and bool(np.mean(dicom_tags.name_their_patients(*zip(*pairs, strict=True))) > 0.5)
