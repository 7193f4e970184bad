"""Name patterns that suggest the role of a sample annotation column."""

import re

import pandas as pd

from beatnull.naming.columns import is_named

_INDIVIDUALS = (
    r"(\w+ )?(patient|donor|subject|individual|participant|person|case|mouse|rat|animal|pair)"
    r"( (id|identifier|no|nr|num|number|code|barcode|name|submitter id))?"
    r"|patientid|subjectid|cell line"
)
_TISSUES = (
    r"tissue|tissue of origin|([\w ]+ )?tissue( (type|name|descriptor \d))?|([\w ]+ )?lineage"
    r"|oncotreelineage|([\w ]+ )?primary site|site primary|organ|([\w ]+ )?cancer type( [\w ]+)?"
    r"|tcga desc"
)
_BATCHES = (
    r"(\w+ )?(batch|site|centre|center|study|cohort|data ?set|lab|plate|run|lane|flow ?cell)"
    r"( (id|no|nr|number|name|code))?|batchid|(scan|run|processing|hybridi[sz]ation) date"
)
_ORGANS = re.compile(
    r"adrenal|aerodigestive|biliary|bladder|blood|\bbone|bowel|brain|breast|cervi|\bcns\b|colo[nr]"
    r"|endometri|esophag|ganglia|haematopoietic|head.and.neck|intestin|kidney|leuka?emia|liver|lung"
    r"|lympho(ma|id)|melanoma|myelo(ma|id)|nervous|ovar|pancrea|pleura|prostat|renal|skin|soft.tissue"
    r"|stomach|testis|thyroid|urinary|uter"
)


def is_group_name(name: str) -> bool:
    """Return whether ``name`` denotes individuals, or is ``group``."""
    return is_named(name, f"group|{_INDIVIDUALS}")


def is_tissue_name(name: str) -> bool:
    """Return whether ``name`` denotes tissues."""
    return is_named(name, _TISSUES)


def is_batch_name(name: str) -> bool:
    """Return whether ``name`` denotes batches, sites or studies."""
    return is_named(name, _BATCHES) and not is_tissue_name(name)


def is_study_name(name: str) -> bool:
    """Return whether ``name`` denotes studies."""
    return is_named(name, r"(study|cohort|data ?set)( (id|name))?")


def has_organ_names(column: pd.Series) -> bool:
    """Return whether most cells name an organ, and at least two organs occur."""
    counts = column.value_counts()
    organs = [found and found[0] for found in map(_ORGANS.search, counts.index.str.lower())]
    n_named = counts[[bool(organ) for organ in organs]].sum()
    return len(set(filter(None, organs))) > 1 and n_named > counts.sum() / 2
